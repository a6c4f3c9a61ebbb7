#include "compiler/program/assemble.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/ir/size_recorder.h"
#include "compiler/program/arena.h"

namespace subjit {
namespace {

using kernel::BufferId;
using kernel::PlanBuffer;
using Role = PlanBuffer::Role;
using Space = Location::Space;

Dim Aligned(Dim bytes) { return CeilDiv(bytes, kBufferAlignment) * kBufferAlignment; }

FormulaId Export(Dim size) {
  return size.is_symbolic() ? SizeRecorder::Current()->Export(size) : kNoFormula;
}

void FinishSizes(Program& program) {
  if (SizeRecorder::Current() == nullptr) return;
  bool is_exact = false;
  program.sizes = SizeRecorder::Current()->Finish(is_exact);
  if (is_exact) return;
  for (Step& step : program.steps) step.patches.clear();
  std::ranges::fill(program.output_extents, kNoFormula);
  program.arena_size = kNoFormula;
}

class Assembler {
 public:
  Assembler(std::span<const PlanBuffer> buffers, Program& program)
      : buffers_(buffers), program_(program), places_(buffers.size()), last_use_(buffers.size()) {}

  void Run(std::vector<UnplacedStep> steps) {
    std::vector<UnplacedStep> each_run;
    for (int i = 0; i < steps.size(); ++i) {
      for (const UnplacedStep::Use& use : steps[i].uses) last_use_[use.buffer] = i;
    }
    for (int i = 0; i < steps.size(); ++i) {
      auto& [step, uses, sizes] = steps[i];
      for (const UnplacedStep::Use& use : uses) step.buffers.push_back(PlaceOf(use.buffer));
      for (const UnplacedStep::Use& use : uses) {
        if (last_use_[use.buffer] != i || places_[use.buffer]->space != Space::kArena) continue;
        last_use_[use.buffer] = -1;  // A step that works in place names it twice.
        arena_.Free(static_cast<int>(places_[use.buffer]->at));
      }
      const BufferId result = std::ranges::find(uses, true, &UnplacedStep::Use::written)->buffer;
      if (places_[result]->space == Space::kDerived) {
        AddDerivation(program_.derived[places_[result]->at], std::move(steps[i]));
      } else {
        each_run.push_back(std::move(steps[i]));
      }
    }
    const Arena::Layout layout = arena_.Finish();
    for (UnplacedStep& step : each_run) program_.steps.push_back(Finish(std::move(step), layout));
    program_.arena_bytes = layout.bytes.example();
    program_.arena_size = Export(layout.bytes);
  }

 private:
  // Until now, a place in the arena is the number of its buffer there.
  static Step Finish(UnplacedStep unplaced, const Arena::Layout& layout) {
    Step& step = unplaced.step;
    for (int i = 0; i < step.buffers.size(); ++i) {
      auto& [space, at] = step.buffers[i];
      if (space == Space::kArena) at = unplaced.Note(Patch::Field::kOffset, i, layout.offsets[at]);
    }
    for (const auto& [field, position, size] : unplaced.sizes) {
      if (const FormulaId formula = Export(size); formula != kNoFormula)
        step.patches.push_back({field, position, formula});
    }
    return std::move(step);
  }

  Location PlaceOf(BufferId id) {
    if (!places_[id]) places_[id] = Place(buffers_[id]);
    return *places_[id];
  }

  Location Place(const PlanBuffer& buffer) {
    const Dim bytes = buffer.bytes;
    switch (buffer.role) {
      case Role::kArgument:
        return {Space::kArgument, buffer.position};
      case Role::kOutput:
        return {Space::kOutput, buffer.position};
      case Role::kStatus:
        return {Space::kStatus, 0};
      case Role::kLiteral: {
        const int64_t offset = Aligned(static_cast<int64_t>(program_.literals.size())).value();
        program_.literals.resize(offset);
        program_.literals.append(reinterpret_cast<const char*>(buffer.literal.data()),
                                 bytes.value());
        return {Space::kLiterals, offset};
      }
      case Role::kTemporary:
        break;
    }
    if (!buffer.is_constant) return {Space::kArena, arena_.Allocate(Aligned(bytes))};
    program_.derived.push_back({.bytes = bytes.value()});
    return {Space::kDerived, static_cast<int64_t>(program_.derived.size()) - 1};
  }

  // The transform covers each step's code and parameters and how its inputs came about, but not the
  // positions of the weights among the arguments. They are listed in the order that it meets them.
  void AddDerivation(Derived& derived, UnplacedStep unplaced) {
    const KernelLaunch& launch = *unplaced.step.launch();
    std::string recipe =
        Encode(derived.transform, program_.kernels[launch.kernel], launch.parameters);
    auto add_weight = [&](int argument) {
      const auto known = std::ranges::find(derived.arguments, argument);
      recipe += Encode(known - derived.arguments.begin());
      if (known == derived.arguments.end()) derived.arguments.push_back(argument);
    };
    for (const UnplacedStep::Use& use : unplaced.uses) {
      if (use.written) continue;
      const Location place = *places_[use.buffer];
      recipe += Encode(place.space);
      if (place.space == Space::kArgument) {
        add_weight(static_cast<int>(place.at));
      } else if (place.space == Space::kLiterals) {
        recipe += Encode(program_.literals.substr(place.at, buffers_[use.buffer].bytes.value()));
      } else {
        const Derived& input = program_.derived[place.at];
        recipe += Encode(input.transform);
        for (int argument : input.arguments) add_weight(argument);
      }
    }
    derived.transform = Digest::OfBytes(recipe);
    derived.steps.push_back(std::move(unplaced.step));
  }

  std::span<const PlanBuffer> buffers_;
  Program& program_;
  std::vector<std::optional<Location>> places_;
  std::vector<int> last_use_;
  Arena arena_;
};

}  // namespace

void Assemble(std::span<const PlanBuffer> buffers, std::vector<UnplacedStep> steps,
              std::span<const ir::Type> outputs, Program& program) {
  Assembler(buffers, program).Run(std::move(steps));
  for (const ir::Type& type : outputs) {
    program.outputs.push_back({type.dtype, ExampleShape(type.dims)});
    for (const Dim extent : type.dims) program.output_extents.push_back(Export(extent));
  }
  FinishSizes(program);
}

}  // namespace subjit
