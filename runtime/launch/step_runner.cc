#include "runtime/launch/step_runner.h"

#include <algorithm>
#include <chrono>
#include <mutex>

#include "absl/cleanup/cleanup.h"
#include "runtime/communication/peers.h"
#include "runtime/device/cpu/memory_pool.h"
#include "runtime/device/interrupt.h"
#include "runtime/device/profile.h"
#include "runtime/device/registry/devices.h"
#include "runtime/launch/step_observer.h"
#include "support/status.h"

namespace subjit {
namespace {

// A replay is updated for new sizes before it starts. So a program whose sizes vary starts with a
// short one, and each runs while the host updates the next, which is this many times as long.
constexpr size_t kFirstReplaySteps = 4;
constexpr size_t kReplayGrowth = 3;

constexpr size_t kMostResizedRoutines = 1024;

bool Has(const Step& step, Patch::Field field) {
  return std::ranges::count(step.patches, field, &Patch::field) > 0;
}

bool Communicates(const Step& step) {
  return std::get_if<Collective>(step.routine()) != nullptr ||
         std::get_if<CollectiveWait>(step.routine()) != nullptr;
}

}  // namespace

StepRunner::StepRunner(const Graph& body, const LoadedProgram& loaded, const Weights& weights,
                       const Constants& constants)
    : body_(body), loaded_(loaded), program_(*loaded.program), device_(*loaded.device) {
  BindSteps(weights, constants);
  CutIntoSegments();
  FindLastReads();
}

absl::Status StepRunner::Run(Bases bases, const Queue& queue, SizeValues sizes) const {
  if (program_.sharding) return RunWithPeers(*program_.sharding, bases, queue, sizes);
  for (const Segment& segment : segments_)
    SUBJIT_RETURN_IF_ERROR(LaunchSegment(segment, bases, sizes, queue));
  return absl::OkStatus();
}

// After a failure the collectives still run, so that no other rank waits for this one.
absl::Status StepRunner::RunWithPeers(const Digest& sharding, Bases bases, const Queue& queue,
                                      SizeValues sizes) const {
  if (queue.peers == nullptr)
    return absl::FailedPreconditionError(
        "this is one rank's share of a model, which only a session with a communicator can run");
  SUBJIT_RETURN_IF_ERROR(queue.peers->Agree({.program = sharding}).status());
  Queue uninterrupted = queue;
  uninterrupted.interrupt = nullptr;
  absl::Status status;
  for (const Segment& segment : segments_) {
    const bool communicates = Communicates(segment.steps.front());
    if (status.ok() || communicates)
      status.Update(LaunchSegment(segment, bases, sizes, communicates ? uninterrupted : queue));
  }
  status.Update(queue.peers->Drain());
  return status;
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
    const size_t first = buffers_.size();
    for (const Location& location : step.buffers)
      is_used_[buffers_.emplace_back(bind(location)).base] = true;
    for (const auto [field, position, formula] : step.patches) {
      if (field == Patch::Field::kOffset) buffers_[first + position].formula = formula;
    }
  }
}

void StepRunner::CutIntoSegments() {
  const std::span<const Step> steps = program_.steps;
  std::span<const BoundBuffer> buffers = buffers_;
  const bool varies =
      std::ranges::any_of(steps, [](const Step& step) { return !step.patches.empty(); });
  size_t most = varies ? kFirstReplaySteps : steps.size();
  for (size_t begin = 0, end = 0; begin < steps.size(); begin = end) {
    const LoadedRoutine* routine = loaded_.routines[begin].get();
    const StepLoop* loop = program_.LoopOf(begin);
    const bool is_plain = steps[begin].launch() != nullptr && loop == nullptr;
    end = loop != nullptr ? loop->end : begin + 1;
    while (is_plain && end < steps.size() && steps[end].launch() != nullptr &&
           program_.LoopOf(end) == nullptr && end - begin < most) {
      ++end;
    }
    if (end - begin == most) most *= kReplayGrowth;
    const std::span<const Step> own = steps.subspan(begin, end - begin);
    size_t count = 0;
    for (const Step& step : own) count += step.buffers.size();
    segments_.push_back(
        {own, buffers.first(count), routine,
         is_plain ? device_.MakeReplay(own, loaded_.kernels) : nullptr,
         loop ? std::make_unique<LoopRunner>(device_, *loop, own, loaded_.kernels) : nullptr});
    buffers = buffers.subspan(count);
  }
}

void StepRunner::FindLastReads() {
  last_reads_.resize(program_.steps.size());
  std::vector<bool> is_read_later(is_used_.size() - program_.outputs.size());
  auto buffer = buffers_.rbegin();
  for (size_t step = program_.steps.size(); step-- > 0;) {
    const StepLoop* const loop = program_.LoopOf(step);
    for (size_t i = 0; i < program_.steps[step].buffers.size(); ++i, ++buffer) {
      const size_t base = buffer->base;
      if (base < kFirstArgumentBase || base >= is_read_later.size() || is_read_later[base])
        continue;
      is_read_later[base] = true;
      last_reads_[loop != nullptr ? loop->end - 1 : step].push_back(
          static_cast<int>(base - kFirstArgumentBase));
    }
  }
}

void StepRunner::Resolve(Bases bases, SizeValues sizes, const BoundBuffer* buffer,
                         std::span<void*> addresses) {
  for (void*& address : addresses) {
    const auto base = reinterpret_cast<uintptr_t>(bases[buffer->base]);
    const bool is_fixed = buffer->formula == kNoFormula || sizes.empty();
    address = reinterpret_cast<void*>(base + (is_fixed ? buffer->offset : sizes[buffer->formula]));
    ++buffer;
  }
}

absl::Status StepRunner::LaunchSegment(const Segment& segment, Bases bases, SizeValues sizes,
                                       const Queue& queue) const {
  StepObserver* const observer =
      device_.target().is_gpu() ? nullptr : dynamic_cast<StepObserver*>(queue.interrupt);
  const bool traces = observer != nullptr && observer->traces();
  const auto launch = [&](const Step& step, const Step& sized, std::span<void* const> buffers) {
    if (traces) observer->BeginKernel({&body_, step.sources, sized.work});
    absl::Status status = queue.profile == nullptr
                              ? Launch(segment, sized, buffers, queue)
                              : LaunchTimed(segment, step, sized, buffers, queue);
    if (traces) observer->EndKernel();
    return status;
  };
  const auto release_after = [&](const Step& step) {
    if (observer == nullptr) return;
    for (const int argument : last_reads_[&step - program_.steps.data()])
      observer->Release(argument);
  };
  const bool replays = segment.replay != nullptr && queue.profile == nullptr && !queue.is_captured;
  if (replays || segment.loop != nullptr) {
    PooledArray<void*> addresses(segment.buffers.size());
    Resolve(bases, sizes, segment.buffers.data(), addresses);
    if (!replays) {
      SUBJIT_RETURN_IF_ERROR(segment.loop->Run(addresses, sizes, queue, launch));
      release_after(segment.steps.back());
      return absl::OkStatus();
    }
    SUBJIT_ASSIGN_OR_RETURN(const bool launched,
                            segment.replay->TryLaunch(addresses, sizes, queue));
    if (launched) return absl::OkStatus();
  }
  PooledArray<void*> addresses(most_buffers_);
  // It keeps its capacity between calls. A call that is nested in a step finds none, and makes its
  // own.
  thread_local Step spare;
  Step scratch = std::exchange(spare, {});
  const absl::Cleanup put_back = [&] { spare = std::move(scratch); };
  const BoundBuffer* next = segment.buffers.data();
  for (const Step& step : segment.steps) {
    if (&step != program_.steps.data()) SUBJIT_RETURN_IF_ERROR(CheckInterrupt(queue.interrupt));
    const std::span<void*> own(addresses.data(), step.buffers.size());
    Resolve(bases, sizes, next, own);
    next += own.size();
    SUBJIT_RETURN_IF_ERROR(launch(step, AtSizes(step, sizes, scratch), own));
    release_after(step);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const LoadedRoutine>> StepRunner::ResizedRoutine(
    const LibraryCall& call) const {
  const std::lock_guard lock(mutex_);
  if (resized_.size() == kMostResizedRoutines) resized_.clear();
  std::shared_ptr<const LoadedRoutine>& routine = resized_[call.name + call.config];
  if (routine == nullptr) {
    SUBJIT_ASSIGN_OR_RETURN(routine, device_.LoadRoutine(call));
  }
  return routine;
}

absl::Status StepRunner::Launch(const Segment& segment, const Step& step,
                                std::span<void* const> buffers, const Queue& queue) const {
  if (const auto* collective = std::get_if<Collective>(step.routine()))
    return queue.peers->Start(*collective, buffers, IdOf(device_), queue.stream);
  if (Communicates(step)) return queue.peers->Wait(buffers, queue.stream);
  if (segment.routine != nullptr && &step != segment.steps.data() &&
      Has(segment.steps[0], Patch::Field::kConfig)) {
    SUBJIT_ASSIGN_OR_RETURN(const std::shared_ptr<const LoadedRoutine> routine,
                            ResizedRoutine(std::get<LibraryCall>(*step.routine())));
    return routine->Run(buffers, queue);
  }
  if (segment.routine != nullptr) return segment.routine->Run(buffers, queue);
  return device_.Launch(loaded_.kernels[step.launch()->kernel], step, buffers, queue);
}

absl::Status StepRunner::LaunchTimed(const Segment& segment, const Step& step, const Step& sized,
                                     std::span<void* const> buffers, const Queue& queue) const {
  KernelTime& time = queue.profile->emplace_back(KernelTime{&body_, step.sources, sized.work});
  SUBJIT_RETURN_IF_ERROR(device_.Wait(queue));
  time.start = std::chrono::steady_clock::now();
  SUBJIT_RETURN_IF_ERROR(Launch(segment, sized, buffers, queue));
  SUBJIT_RETURN_IF_ERROR(device_.Wait(queue));
  time.end = std::chrono::steady_clock::now();
  return absl::OkStatus();
}

}  // namespace subjit
