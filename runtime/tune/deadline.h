// Ends a search at its time limit, or when the host interrupts it.

#ifndef SUBJIT_RUNTIME_TUNE_DEADLINE_H_
#define SUBJIT_RUNTIME_TUNE_DEADLINE_H_

#include <atomic>
#include <chrono>
#include <thread>

#include "absl/status/status.h"
#include "runtime/device/interrupt.h"

namespace subjit {

// Any thread may check it. Only the one that made it asks the host.
class Deadline final : public Interrupt {
 public:
  // `host` may be null.
  Deadline(double seconds, Interrupt* host) : seconds_(seconds), host_(host) {}

  double elapsed() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  double left() const { return seconds_ - elapsed(); }

  absl::Status Check() override {
    if (std::this_thread::get_id() == owner_ && interruption_.ok()) {
      interruption_ = CheckInterrupt(host_);
      is_interrupted_ = !interruption_.ok();
    }
    return is_interrupted_ || left() <= 0 ? absl::DeadlineExceededError("tuning has ended")
                                          : absl::OkStatus();
  }
  bool HasPassed() { return !Check().ok(); }

  // The host's error, if it has given one.
  const absl::Status& interruption() const { return interruption_; }

 private:
  using Clock = std::chrono::steady_clock;

  const Clock::time_point start_ = Clock::now();
  const std::thread::id owner_ = std::this_thread::get_id();
  const double seconds_;
  Interrupt* const host_;
  absl::Status interruption_;
  std::atomic<bool> is_interrupted_ = false;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_TUNE_DEADLINE_H_
