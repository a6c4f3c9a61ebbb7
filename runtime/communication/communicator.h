// What subjit needs of an engine that moves data between ranks. One thread uses it at a time.
#ifndef SUBJIT_RUNTIME_COMMUNICATION_COMMUNICATOR_H_
#define SUBJIT_RUNTIME_COMMUNICATION_COMMUNICATOR_H_

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <numeric>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "compiler/ir/routine.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

// One Collective, with its buffers. The counts are valid during Start alone.
struct Transfer {
  Collective::Kind kind = Collective::Kind::kAllReduce;
  DType dtype = DType::kFloat32;
  std::byte* send = nullptr;
  std::byte* receive = nullptr;
  std::span<const int64_t> to_each;
  std::span<const int64_t> from_each;
  DeviceId device;
  void* stream = nullptr;  // On a GPU, its work so far fills `send`.

  // The elements of the two buffers.
  int64_t sent() const { return Total(to_each, Collective::Kind::kAllGather); }
  int64_t received() const { return Total(from_each, Collective::Kind::kReduceScatter); }
  int64_t Total(std::span<const int64_t> counts, Collective::Kind with_one_piece) const {
    const bool is_one_piece = kind == Collective::Kind::kAllReduce || kind == with_one_piece;
    return is_one_piece ? counts.front() : std::reduce(counts.begin(), counts.end());
  }
};

class Communicator {
 public:
  Communicator(int rank, int ranks, DeviceId device)
      : rank_(rank), ranks_(ranks), device_(device) {}
  virtual ~Communicator() = default;

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }

  // Where it takes buffers. Others are copied there.
  DeviceId device() const { return device_; }

  // Gives a request for Wait.
  virtual absl::StatusOr<void*> Start(const Transfer& transfer) = 0;

  // Afterwards the buffers are the caller's again, or on a GPU those of later work on the stream.
  virtual absl::Status Wait(void* request, void* stream) = 0;

  // Waits for a GPU's transfers in a way that ends if a rank has gone.
  virtual absl::Status Drain() { return absl::OkStatus(); }

  // A communicator for the same ranks that takes host memory, if it has one.
  virtual Communicator* on_host() { return nullptr; }

 private:
  friend class Peers;

  const int rank_;
  const int ranks_;
  const DeviceId device_;

  std::mutex turn_;
  absl::Status failure_;  // Once the engine has failed, the ranks may be out of step.
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_COMMUNICATION_COMMUNICATOR_H_
