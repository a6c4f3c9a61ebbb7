#include "runtime/tune/test_bench.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "runtime/device/registry/devices.h"
#include "runtime/device/registry/transfer.h"
#include "runtime/launch/probes.h"
#include "runtime/launch/signatures.h"
#include "runtime/launch/submission.h"
#include "runtime/tensor/strides.h"
#include "support/status.h"

namespace subjit {
namespace {

using Clock = std::chrono::steady_clock;

double Seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

// The values of the program's formulas. It may have been planned for other sizes.
absl::StatusOr<std::vector<int64_t>> ValuesIn(const TunableCall& call, const Program& program) {
  std::vector<int64_t> values;
  if (program.sizes.Check(call.sizes, values) == Fit::kNone)
    return Internal("a program does not serve the sizes that it is tuned for");
  return values;
}

}  // namespace

absl::StatusOr<Trial> TestBench::Load(const std::shared_ptr<const CachedProgram>& code) {
  constexpr int64_t kLoadedBytes = int64_t{256} << 20;
  if (loaded_code_ == nullptr) {
    SUBJIT_RETURN_IF_ERROR(PlaceArguments());
    SUBJIT_ASSIGN_OR_RETURN(loaded_code_, ProgramCache::Create({.memory_bytes = kLoadedBytes}));
  }
  Queue queue = call_.queue;
  queue.interrupt = nullptr;
  SUBJIT_ASSIGN_OR_RETURN(std::vector<int64_t> values, ValuesIn(call_, code->program));
  SUBJIT_ASSIGN_OR_RETURN(LoadedProgram loaded,
                          LoadProgram(call_.body, code, call_.device, queue, *loaded_code_));
  SUBJIT_ASSIGN_OR_RETURN(const bool is_sound, PassesProbes(loaded, queue, call_.log));
  if (!is_sound) return absl::FailedPreconditionError("a matrix instruction failed its probe");
  SUBJIT_ASSIGN_OR_RETURN(std::shared_ptr<const ReadyProgram> ready,
                          ReadyProgram::Make(call_.body, std::move(loaded), call_.weights, queue));
  Trial trial = {code, MakeCompiledExecutable(std::move(ready), arguments_, {}, std::move(values))};
  SUBJIT_RETURN_IF_ERROR(PlaceTensors(*trial.executable));
  return trial;
}

// Copies to the device are no part of what is timed.
absl::Status TestBench::PlaceArguments() {
  const DeviceId id = IdOf(call_.device);
  arguments_.assign(call_.arguments.begin(), call_.arguments.end());
  for (TensorView& view : arguments_) {
    if (IsReadInPlace(view, id)) continue;
    SUBJIT_ASSIGN_OR_RETURN(OwnedTensor copy, AllocateTensor(view.dtype, view.shape, id));
    SUBJIT_RETURN_IF_ERROR(CopyTensor(view, ViewOf(copy), call_.queue.stream));
    view = {view.dtype, view.shape, {}, owned_.emplace_back(std::move(copy)).data.get(), id};
  }
  return absl::OkStatus();
}

absl::Status TestBench::PlaceTensors(const Executable& executable) {
  const std::span<const OutputType> types = executable.outputs();
  while (results_.size() < types.size()) {
    const OutputType& type = types[results_.size()];
    SUBJIT_ASSIGN_OR_RETURN(OwnedTensor result,
                            AllocateTensor(type.dtype, type.shape, IdOf(call_.device)));
    results_.push_back(std::move(result));
  }
  outputs_.clear();
  for (const OwnedTensor& result : results_) outputs_.push_back(ViewOf(result));
  const int64_t bytes = Submission::RequestFor(executable.ScratchBytes(arguments_, outputs_));
  if (scratch_ == nullptr || bytes > scratch_.get_deleter().bytes) {
    SUBJIT_ASSIGN_OR_RETURN(scratch_, AllocateBuffer(call_.device, bytes));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::byte*> TestBench::AllocateScratch(int64_t bytes, DeviceId /*device*/) {
  if (bytes > scratch_.get_deleter().bytes)
    return Internal("a trial has outgrown its scratch memory");
  return scratch_.get();
}

absl::Status TestBench::Run(const Trial& trial, Interrupt* interrupt, Profile* profile) {
  Queue queue = call_.queue;
  queue.interrupt = interrupt;
  queue.profile = profile;
  Submission submission(call_.device, queue, this);
  return trial.executable->Run(arguments_, outputs_, submission);
}

absl::StatusOr<double> TestBench::Time(const Trial& trial, Interrupt* interrupt) {
  SUBJIT_RETURN_IF_ERROR(CheckInterrupt(interrupt));
  const Clock::time_point start = Clock::now();
  SUBJIT_RETURN_IF_ERROR(Run(trial, interrupt));
  return Seconds(Clock::now() - start);
}

absl::StatusOr<std::vector<StepTime>> TestBench::TimeSteps(const Trial& trial,
                                                           Interrupt* interrupt) {
  constexpr int kFewestRuns = 2;  // The first is cold.
  constexpr int kMostRuns = 12;
  constexpr double kEnoughSeconds = 0.04;
  std::vector<StepTime> steps;
  Clock::time_point start;
  for (int run = 0;
       run < kFewestRuns || (run < kMostRuns && Seconds(Clock::now() - start) < kEnoughSeconds);
       ++run) {
    if (run == 1) start = Clock::now();
    Profile profile;
    SUBJIT_RETURN_IF_ERROR(CheckInterrupt(interrupt));
    SUBJIT_RETURN_IF_ERROR(Run(trial, interrupt, &profile));
    for (size_t i = 0; i < profile.size(); ++i) {
      const double seconds = Seconds(profile[i].end - profile[i].start);
      if (i == steps.size()) steps.push_back({std::move(profile[i].sources), seconds});
      steps[i].seconds = std::min(steps[i].seconds, seconds);
    }
  }
  return steps;
}

// With bytes that are a NaN in every float type.
absl::Status TestBench::Poison(std::byte* memory, int64_t bytes) const {
  const std::string seed(std::min<int64_t>(bytes, 1 << 16), '\xff');
  if (seed.empty()) return absl::OkStatus();
  Device& device = call_.device;
  const Queue queue = {call_.queue.stream, call_.queue.threads};
  absl::Status status =
      device.Copy(Device::Direction::kToDevice, memory, seed.data(), std::ssize(seed), queue);
  for (int64_t done = std::ssize(seed); status.ok() && done < bytes; done *= 2) {
    status = device.Copy(Device::Direction::kOnDevice, memory + done, memory,
                         std::min(done, bytes - done), queue);
  }
  status.Update(device.Drain(queue));
  return status;
}

absl::StatusOr<std::vector<Tensor>> TestBench::Outputs(const Trial& trial) {
  SUBJIT_RETURN_IF_ERROR(Poison(scratch_.get(), scratch_.get_deleter().bytes));
  for (const TensorView& view : outputs_) SUBJIT_RETURN_IF_ERROR(Poison(view.data, ByteSize(view)));
  SUBJIT_RETURN_IF_ERROR(Run(trial, /*interrupt=*/nullptr));
  std::vector<Tensor> copies;
  for (const TensorView& view : outputs_) {
    SUBJIT_ASSIGN_OR_RETURN(copies.emplace_back(), CopyToHost(view, call_.queue.stream));
  }
  return copies;
}

}  // namespace subjit
