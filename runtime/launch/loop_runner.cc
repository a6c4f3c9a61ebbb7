#include "runtime/launch/loop_runner.h"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <optional>

#include "runtime/device/interrupt.h"
#include "support/status.h"

namespace subjit {
namespace {

// Between two replays a GPU idles for about as long as two small kernels take. Longer ones would
// gain little, and take longer to update for a new length.
constexpr int64_t kMostReplayedIterations = 32;
constexpr int64_t kMostReplayedSteps = 256;

int64_t IterationsOf(size_t replay) { return int64_t{2} << replay; }

}  // namespace

// One run of the loop.
class LoopRunner::Call {
 public:
  Call(const LoopRunner& runner, std::span<void* const> buffers, SizeValues sizes,
       const Queue& queue, LaunchStep launch)
      : runner_(runner),
        buffers_(buffers),
        sizes_(sizes),
        queue_(queue),
        launch_(launch),
        scratch_(runner.steps_.size()) {
    for (size_t i = 0; i < scratch_.size(); ++i) {
      sized_.push_back(&AtSizes(runner.steps_[i], sizes, scratch_[i]));
    }
  }

  // Short replays come first, so that the GPU has work while the longer ones are updated. Each
  // starts at an even iteration, which tells it where the states are.
  absl::Status Run() && {
    const int64_t count = runner_.loop_.count.At(sizes_);
    const bool may_replay = queue_.profile == nullptr && !queue_.is_captured &&
                            count <= std::numeric_limits<int32_t>::max();
    const size_t replays = may_replay ? runner_.replays_.size() : 0;
    for (size_t i = 0; i < replays; ++i) {
      const int64_t each = IterationsOf(i);
      const int64_t times = i + 1 < replays ? count / each % 2 : count / each;
      for (int64_t time = 0; time < times; ++time) {
        SUBJIT_ASSIGN_OR_RETURN(const bool launched, TryReplay(runner_.replays_[i].get(), each));
        if (!launched) SUBJIT_RETURN_IF_ERROR(LaunchOneByOne(each));
      }
    }
    return LaunchOneByOne(count - done_);
  }

 private:
  // A GPU takes one word inside a command, so the value need not last.
  absl::Status SetCounter(int32_t value) {
    const std::optional<int> counter = runner_.loop_.counter;
    if (!counter || counted_ == value) return absl::OkStatus();
    counted_ = value;
    return runner_.device_.Copy(Device::Direction::kToDevice, buffers_[*counter], &value,
                                sizeof value, queue_);
  }

  void AppendAddresses(int64_t iteration) {
    const size_t first = addresses_.size();
    addresses_.insert(addresses_.end(), buffers_.begin(), buffers_.end());
    for (const auto& [buffer, slicing, stride] : runner_.loop_.slices) {
      const int64_t state = (iteration + (slicing == kernel::Slicing::kNextState ? 1 : 0)) % 2;
      const int64_t part =
          slicing == kernel::Slicing::kRow ? iteration - counted_.value_or(0) : state;
      addresses_[first + buffer] =
          static_cast<std::byte*>(buffers_[buffer]) + part * stride.At(sizes_);
    }
  }

  absl::StatusOr<bool> TryReplay(Replay* replay, int64_t iterations) {
    if (replay == nullptr) return false;
    SUBJIT_RETURN_IF_ERROR(CheckInterrupt(queue_.interrupt));
    SUBJIT_RETURN_IF_ERROR(SetCounter(static_cast<int32_t>(done_)));
    addresses_.clear();
    for (int64_t i = 0; i < iterations; ++i) AppendAddresses(done_ + i);
    SUBJIT_ASSIGN_OR_RETURN(const bool launched, replay->TryLaunch(addresses_, sizes_, queue_));
    if (launched) done_ += iterations;
    return launched;
  }

  absl::Status LaunchOneByOne(int64_t iterations) {
    SUBJIT_RETURN_IF_ERROR(SetCounter(counted_.value_or(0)));
    for (const int64_t end = done_ + iterations; done_ < end; ++done_) {
      SUBJIT_RETURN_IF_ERROR(CheckInterrupt(queue_.interrupt));
      addresses_.clear();
      AppendAddresses(done_);
      std::span<void* const> rest = addresses_;
      for (size_t i = 0; i < sized_.size(); ++i) {
        const Step& step = runner_.steps_[i];
        SUBJIT_RETURN_IF_ERROR(launch_(step, *sized_[i], rest.first(step.buffers.size())));
        rest = rest.subspan(step.buffers.size());
      }
    }
    return absl::OkStatus();
  }

  const LoopRunner& runner_;
  const std::span<void* const> buffers_;
  const SizeValues sizes_;
  const Queue& queue_;
  const LaunchStep launch_;
  std::vector<Step> scratch_;
  std::vector<const Step*> sized_;
  std::vector<void*> addresses_;
  int64_t done_ = 0;                // Iterations.
  std::optional<int32_t> counted_;  // What the counter holds.
};

LoopRunner::LoopRunner(Device& device, const StepLoop& loop, std::span<const Step> steps,
                       std::span<void* const> kernels)
    : device_(device), loop_(loop), steps_(steps) {
  if (!device.target().is_gpu()) return;
  const int64_t most =
      std::clamp<int64_t>(kMostReplayedSteps / std::ssize(steps), 2, kMostReplayedIterations);
  for (int64_t i = 0; i < most; ++i) unrolled_.insert(unrolled_.end(), steps.begin(), steps.end());
  while (IterationsOf(replays_.size()) <= most) {
    const size_t count = IterationsOf(replays_.size()) * steps.size();
    replays_.push_back(device.MakeReplay(std::span(unrolled_).first(count), kernels));
  }
}

absl::Status LoopRunner::Run(std::span<void* const> buffers, SizeValues sizes, const Queue& queue,
                             LaunchStep launch) const {
  return Call(*this, buffers, sizes, queue, launch).Run();
}

}  // namespace subjit
