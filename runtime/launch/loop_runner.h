// Repeats the steps of a counted loop. Thread-safe.
//
// Where a device has replays, one of them runs up to 32 iterations. It holds the addresses of the
// first rows, and the loop's counter tells its kernels how many to skip. So the host only sets the
// counter and launches the same replay again, and a program has a few replays whatever its count.

#ifndef SUBJIT_RUNTIME_LAUNCH_LOOP_RUNNER_H_
#define SUBJIT_RUNTIME_LAUNCH_LOOP_RUNNER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "compiler/program/program.h"
#include "runtime/device/device.h"
#include "runtime/device/replay.h"

namespace subjit {

class LoopRunner {
 public:
  // Launches one of the loop's steps, of which `sized` has the numbers for this call.
  using LaunchStep = absl::FunctionRef<absl::Status(const Step& step, const Step& sized,
                                                    std::span<void* const> buffers)>;

  // All of these must outlive it.
  LoopRunner(Device& device, const StepLoop& loop, std::span<const Step> steps,
             std::span<void* const> kernels);

  // `buffers` has the Locations' addresses, for each step in turn.
  absl::Status Run(std::span<void* const> buffers, SizeValues sizes, const Queue& queue,
                   LaunchStep launch) const;

 private:
  class Call;

  Device& device_;
  const StepLoop& loop_;
  const std::span<const Step> steps_;
  std::vector<Step> unrolled_;                    // Each replay has some of the first.
  std::vector<std::unique_ptr<Replay>> replays_;  // Of 2, 4, 8... iterations. Any may be null.
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_LOOP_RUNNER_H_
