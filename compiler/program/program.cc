#include "compiler/program/program.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "support/status.h"

namespace subjit {
namespace {

std::string Format(const Step& step) {
  constexpr std::array kSpaces = {"argument ", "output ",  "arena+",
                                  "literals+", "derived ", "status "};
  std::string text =
      step.launch() ? absl::StrCat("kernel ", step.launch()->kernel) : ToString(*step.routine());
  for (const char* separator = ": "; const Location& place : step.buffers) {
    absl::StrAppend(&text, separator, kSpaces[static_cast<int>(place.space)], place.at);
    separator = ", ";
  }
  return text + "\n";
}

int64_t SizeOf(Location::Space space, const Program& program) {
  if (space == Location::Space::kOutput) return std::ssize(program.outputs);
  if (space == Location::Space::kArena) return program.arena_bytes;
  if (space == Location::Space::kLiterals) return std::ssize(program.literals);
  return space == Location::Space::kDerived ? std::ssize(program.derived) : INT64_MAX;
}

absl::Status Verify(std::span<const Step> steps, const Program& program) {
  for (const Step& step : steps) {
    bool fits = !step.launch() || step.launch()->kernel < std::ssize(program.kernels);
    for (const auto [space, at] : step.buffers) fits &= at >= 0 && at < SizeOf(space, program);
    if (!fits) return InvalidArgument("a step names what does not exist: ", Format(step));
  }
  return absl::OkStatus();
}

// `earliest` is where the loop before it ends.
bool Fits(const StepLoop& loop, int earliest, std::span<const Step> steps) {
  if (loop.begin < earliest || loop.end <= loop.begin || loop.end > steps.size()) return false;
  size_t buffers = 0;
  for (const Step& step : steps.subspan(loop.begin, loop.end - loop.begin)) {
    if (step.launch() == nullptr) return false;
    buffers += step.buffers.size();
  }
  const auto exists = [&](int buffer) { return buffer >= 0 && buffer < buffers; };
  return exists(loop.counter.value_or(0)) &&
         std::ranges::all_of(loop.slices, exists, &StepLoop::Slice::buffer);
}

}  // namespace

const Step& AtSizes(const Step& step, SizeValues values, Step& scratch) {
  if (values.empty() || step.patches.empty()) return step;
  scratch.action = step.action;
  scratch.work = step.work;
  auto* const launch = std::get_if<KernelLaunch>(&scratch.action);
  for (const auto [field, position, formula] : step.patches) {
    const int64_t value = values[formula];
    switch (field) {
      case Patch::Field::kParameter:
        launch->parameters[position] = value;
        break;
      case Patch::Field::kUnits:
        launch->geometry.units = value;
        break;
      case Patch::Field::kScratchBytes:
        launch->geometry.scratch_bytes = value;
        break;
      case Patch::Field::kConfig:
        std::memcpy(&std::get<LibraryCall>(std::get<Routine>(scratch.action)).config[position],
                    &value, sizeof value);
        break;
      case Patch::Field::kCount:
        std::get<Collective>(std::get<Routine>(scratch.action)).counts[position] = value;
        break;
      case Patch::Field::kFlops:
        scratch.work.flops = static_cast<double>(value);
        break;
      case Patch::Field::kBytes:
        scratch.work.bytes = static_cast<double>(value);
        break;
      case Patch::Field::kOffset:
        break;
    }
  }
  return scratch;
}

const StepLoop* Program::LoopOf(size_t step) const {
  const auto loop = std::ranges::upper_bound(loops, static_cast<int>(step), {}, &StepLoop::end);
  return loop != loops.end() && loop->begin <= step ? &*loop : nullptr;
}

int64_t Program::LaunchesAt(SizeValues values) const {
  int64_t launches = std::ssize(steps);
  for (const StepLoop& loop : loops)
    launches += (loop.count.At(values) - 1) * (loop.end - loop.begin);
  return launches;
}

std::vector<OutputType> Program::OutputsAt(SizeValues values) const {
  std::vector<OutputType> types = outputs;
  if (values.empty()) return types;
  auto formula = output_extents.begin();
  for (OutputType& type : types) {
    for (int64_t& extent : type.shape) {
      if (*formula != kNoFormula) extent = values[*formula];
      ++formula;
    }
  }
  return types;
}

std::string ToString(const Program& program) {
  std::string text = absl::StrCat("arena of ", program.arena_bytes, " bytes\n");
  for (const Derived& derived : program.derived) {
    for (const Step& step : derived.steps) absl::StrAppend(&text, "once, ", Format(step));
  }
  for (size_t i = 0; i < program.steps.size(); ++i) {
    if (const StepLoop* loop = program.LoopOf(i))
      absl::StrAppend(&text, loop->count.example, " times, ");
    text += Format(program.steps[i]);
  }
  return text + ToString(program.sizes);
}

absl::Status Verify(const Program& program) {
  for (const Derived& derived : program.derived)
    SUBJIT_RETURN_IF_ERROR(Verify(derived.steps, program));
  for (int earliest = 0; const StepLoop& loop : program.loops) {
    if (!Fits(loop, std::exchange(earliest, loop.end), program.steps)) {
      return InvalidArgument("a loop names steps or buffers that do not exist");
    }
  }
  if (std::ranges::any_of(program.probes,
                          [&](size_t kernel) { return kernel >= program.kernels.size(); }))
    return InvalidArgument("a probe names a kernel that does not exist");
  return Verify(program.steps, program);
}

}  // namespace subjit
