// Waiting for other ranks, for a limited time.
#ifndef SUBJIT_RUNTIME_COMMUNICATION_POLLING_H_
#define SUBJIT_RUNTIME_COMMUNICATION_POLLING_H_

#include <chrono>
#include <thread>

#include "absl/status/statusor.h"
#include "support/status.h"

namespace subjit {

// `is_done` gives an absl::StatusOr<bool>. It yields, since there may be more ranks than cores.
absl::Status PollUntil(const auto& is_done, std::chrono::seconds timeout) {
  constexpr int kPollsBeforeYielding = 64;
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (int64_t polls = 0;; ++polls) {
    SUBJIT_ASSIGN_OR_RETURN(const bool done, is_done());
    if (done) return absl::OkStatus();
    if (polls < kPollsBeforeYielding) continue;
    if (std::chrono::steady_clock::now() > deadline) {
      return absl::UnavailableError(absl::StrCat("another rank has not answered for ",
                                                 timeout.count(),
                                                 " s; if it is only slow, raise rank_timeout"));
    }
    std::this_thread::yield();
  }
}

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_COMMUNICATION_POLLING_H_
