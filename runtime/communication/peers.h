// The other ranks, during one run.
//
// No rank may wait for one that has given up. So the ranks agree before a run, before each program
// with collectives, and after both. All agreements are the same all-gather, and a rank that has
// failed brings its error to whichever one is next. Within a program, it leaves out its kernels and
// still takes part in the collectives.
#ifndef SUBJIT_RUNTIME_COMMUNICATION_PEERS_H_
#define SUBJIT_RUNTIME_COMMUNICATION_PEERS_H_

#include <array>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "runtime/communication/communicator.h"
#include "support/digest.h"

namespace subjit {

class Peers {
 public:
  // What the ranks must have alike.
  struct Claims {
    Digest model;
    Digest options;
    Digest shapes;
    Digest program;
  };

  // It waits while another thread of this process uses the communicator.
  explicit Peers(Communicator& communicator)
      : communicator_(communicator),
        turn_((communicator.on_host() ? *communicator.on_host() : communicator).turn_) {}

  // Gives each rank's `number`. Otherwise every rank gets an error: that of the first which has
  // failed, or else what they differ in. If that is the program alone, the error is Aborted and
  // they may try again. After any other, no more is exchanged.
  absl::StatusOr<std::vector<int64_t>> Agree(const Claims& claims, int64_t number = 0,
                                             const absl::Status& own = absl::OkStatus());

  // Makes a failure that of all ranks, and otherwise finds out about theirs.
  absl::Status Share(const absl::Status& own) { return Agree({}, 0, own).status(); }

  // Says that this process is ending, until all do. Returns whether they did, which they cannot if
  // another of its threads is within a run.
  static bool Leave(Communicator& communicator);

  // `buffers` are those that it sends and receives.
  absl::Status Start(const Collective& collective, std::span<void* const> buffers, DeviceId device,
                     void* stream);
  absl::Status Wait(std::span<void* const> buffers, void* stream);
  absl::Status Drain() {
    return Checked([&] { return communicator_.Drain(); });
  }

 private:
  struct Report;
  struct Pending {
    void* received;
    void* request;
  };

  absl::StatusOr<std::vector<Report>> Gather(Report own);
  absl::Status RunAtOnce(Transfer transfer);

  absl::Status Checked(const auto& call) {
    if (communicator_.failure_.ok()) communicator_.failure_ = call();
    return communicator_.failure_;
  }

  Communicator& communicator_;
  const std::lock_guard<std::mutex> turn_;
  absl::Status shared_failure_;
  std::vector<Pending> pending_;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_COMMUNICATION_PEERS_H_
