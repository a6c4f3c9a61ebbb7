#include "runtime/launch/step_runner.h"

#include <algorithm>
#include <chrono>

#include "runtime/device/cpu/memory_pool.h"
#include "runtime/device/interrupt.h"
#include "runtime/device/profile.h"
#include "support/status.h"

namespace subjit {

StepRunner::StepRunner(const Graph& body, const LoadedProgram& loaded, const Weights& weights,
                       const Constants& constants)
    : body_(body), loaded_(loaded), program_(*loaded.program), device_(*loaded.device) {
  BindSteps(weights, constants);
  CutIntoSegments();
}

absl::Status StepRunner::Run(Bases bases, const Queue& queue) const {
  for (const Segment& segment : segments_)
    SUBJIT_RETURN_IF_ERROR(LaunchSegment(segment, bases, queue));
  return absl::OkStatus();
}

void StepRunner::BindSteps(const Weights& weights, const Constants& constants) {
  std::vector<size_t> base_of_input;
  size_t first_output = kFirstArgumentBase;
  for (const auto& weight : weights)
    base_of_input.push_back(weight == nullptr ? first_output++ : 0);
  const auto fixed = [](const std::byte* address) {
    return BoundBuffer{.offset = reinterpret_cast<uintptr_t>(address)};
  };
  const auto bind = [&](const Location& location) -> BoundBuffer {
    const auto at = static_cast<size_t>(location.at);
    switch (location.space) {
      case Location::Space::kArgument:
        return weights[at] != nullptr ? fixed(constants.inputs[at])
                                      : BoundBuffer{base_of_input[at]};
      case Location::Space::kOutput:
        return {.base = first_output + at};
      case Location::Space::kArena:
        return {.base = kArenaBase, .offset = at};
      case Location::Space::kLiterals:
        return fixed(loaded_.literals.get() + at);
      case Location::Space::kDerived:
        return fixed(constants.derived[at]);
      case Location::Space::kStatus:
        return {.base = kStatusBase};
    }
    return {};
  };
  is_used_.resize(first_output + program_.outputs.size());
  for (const Step& step : program_.steps) {
    most_buffers_ = std::max(most_buffers_, step.buffers.size());
    for (const Location& location : step.buffers)
      is_used_[buffers_.emplace_back(bind(location)).base] = true;
  }
}

void StepRunner::CutIntoSegments() {
  const std::span<const Step> steps = program_.steps;
  std::span<const BoundBuffer> buffers = buffers_;
  for (size_t begin = 0, end = 0; begin < steps.size(); begin = end) {
    const LoadedRoutine* routine = loaded_.routines[begin].get();
    size_t count = 0;
    do {
      count += steps[end++].buffers.size();
    } while (routine == nullptr && end < steps.size() && loaded_.routines[end] == nullptr);
    const std::span<const Step> own = steps.subspan(begin, end - begin);
    segments_.push_back({own, buffers.first(count), routine,
                         routine ? nullptr : device_.MakeReplay(own, loaded_.kernels)});
    buffers = buffers.subspan(count);
  }
}

void StepRunner::Resolve(Bases bases, const BoundBuffer* buffer, std::span<void*> addresses) {
  for (void*& address : addresses) {
    const auto base = reinterpret_cast<uintptr_t>(bases[buffer->base]);
    address = reinterpret_cast<void*>(base + buffer->offset);
    ++buffer;
  }
}

absl::Status StepRunner::LaunchSegment(const Segment& segment, Bases bases,
                                       const Queue& queue) const {
  if (segment.replay != nullptr && queue.profile == nullptr && !queue.is_captured) {
    PooledArray<void*> addresses(segment.buffers.size());
    Resolve(bases, segment.buffers.data(), addresses);
    SUBJIT_ASSIGN_OR_RETURN(const bool launched, segment.replay->TryLaunch(addresses, queue));
    if (launched) return absl::OkStatus();
  }
  PooledArray<void*> addresses(most_buffers_);
  const BoundBuffer* next = segment.buffers.data();
  for (const Step& step : segment.steps) {
    if (&step != program_.steps.data()) SUBJIT_RETURN_IF_ERROR(CheckInterrupt(queue.interrupt));
    const std::span<void*> own(addresses.data(), step.buffers.size());
    Resolve(bases, next, own);
    next += own.size();
    SUBJIT_RETURN_IF_ERROR(queue.profile == nullptr ? Launch(segment, step, own, queue)
                                                    : LaunchTimed(segment, step, own, queue));
  }
  return absl::OkStatus();
}

absl::Status StepRunner::Launch(const Segment& segment, const Step& step,
                                std::span<void* const> buffers, const Queue& queue) const {
  if (segment.routine != nullptr) return segment.routine->Run(buffers, queue);
  return device_.Launch(loaded_.kernels[step.launch()->kernel], step, buffers, queue);
}

absl::Status StepRunner::LaunchTimed(const Segment& segment, const Step& step,
                                     std::span<void* const> buffers, const Queue& queue) const {
  KernelTime& time = queue.profile->emplace_back(KernelTime{&body_, step.sources, step.work});
  SUBJIT_RETURN_IF_ERROR(device_.Wait(queue));
  time.start = std::chrono::steady_clock::now();
  SUBJIT_RETURN_IF_ERROR(Launch(segment, step, buffers, queue));
  SUBJIT_RETURN_IF_ERROR(device_.Wait(queue));
  time.end = std::chrono::steady_clock::now();
  return absl::OkStatus();
}

}  // namespace subjit
