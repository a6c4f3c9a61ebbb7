// Puts a loaded program's steps on a queue, given where one call's tensors lie. Thread-safe.

#ifndef SUBJIT_RUNTIME_LAUNCH_STEP_RUNNER_H_
#define SUBJIT_RUNTIME_LAUNCH_STEP_RUNNER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "graph/graph.h"
#include "runtime/device/replay.h"
#include "runtime/launch/constants.h"
#include "runtime/launch/loaded_program.h"
#include "runtime/launch/loop_runner.h"
#include "runtime/launch/weight.h"
#include "support/fork.h"

namespace subjit {

class StepRunner {
 public:
  // A step's buffer is a base address, which each call fills in, plus an offset. The first base is
  // always 0, for addresses that are the same in every call. The outputs follow the arguments.
  enum Base : uint8_t { kZeroBase, kArenaBase, kStatusBase, kFirstArgumentBase };
  using Bases = std::span<std::byte*>;

  // All of these must outlive it.
  StepRunner(const Graph& body, const LoadedProgram& loaded, const Weights& weights,
             const Constants& constants);

  // Whether a step has a buffer there. Other bases need not be filled in.
  bool Uses(size_t base) const { return is_used_[base]; }

  absl::Status Run(Bases bases, const Queue& queue, SizeValues sizes) const;

 private:
  struct BoundBuffer {
    size_t base = kZeroBase;
    uintptr_t offset = 0;
    FormulaId formula = kNoFormula;  // Of the offset.
  };

  // One routine, one loop, or kernels between those.
  struct Segment {
    std::span<const Step> steps;
    std::span<const BoundBuffer> buffers;
    const LoadedRoutine* routine = nullptr;
    std::unique_ptr<Replay> replay;  // May be null.
    std::unique_ptr<LoopRunner> loop;
  };

  void BindSteps(const Weights& weights, const Constants& constants);
  void CutIntoSegments();
  void FindLastReads();
  absl::Status RunWithPeers(const Digest& sharding, Bases bases, const Queue& queue,
                            SizeValues sizes) const;
  static void Resolve(Bases bases, SizeValues sizes, const BoundBuffer* buffer,
                      std::span<void*> addresses);
  absl::Status LaunchSegment(const Segment& segment, Bases bases, SizeValues sizes,
                             const Queue& queue) const;
  absl::StatusOr<std::shared_ptr<const LoadedRoutine>> ResizedRoutine(
      const LibraryCall& call) const;
  absl::Status Launch(const Segment& segment, const Step& step, std::span<void* const> buffers,
                      const Queue& queue) const;
  absl::Status LaunchTimed(const Segment& segment, const Step& step, const Step& sized,
                           std::span<void* const> buffers, const Queue& queue) const;

  const Graph& body_;
  const LoadedProgram& loaded_;
  const Program& program_;
  Device& device_;
  std::vector<bool> is_used_;
  std::vector<BoundBuffer> buffers_;  // Those of each step in turn.
  std::vector<Segment> segments_;
  size_t most_buffers_ = 0;

  // By their name and config, for other sizes than the example's.
  mutable ForkSafeMutex mutex_;
  mutable std::map<std::string, std::shared_ptr<const LoadedRoutine>> resized_;

  // Per step, the arguments that no later one reads. A loop's are with its last step.
  std::vector<std::vector<int>> last_reads_;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_STEP_RUNNER_H_
