#include "compiler/program/assemble.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/ir/size_recorder.h"
#include "compiler/program/arena.h"
#include "compiler/program/group_steps.h"
#include "compiler/program/overlap.h"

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
  for (StepLoop& loop : program.loops) {
    loop.count.formula = kNoFormula;
    for (StepLoop::Slice& slice : loop.slices) slice.stride.formula = kNoFormula;
  }
}

class Assembler {
 public:
  Assembler(const kernel::Plan& plan, Program& program)
      : plan_(plan),
        buffers_(plan.buffers),
        program_(program),
        places_(buffers_.size()),
        last_use_(buffers_.size()) {}

  void Run(std::vector<StepGroup> groups) {
    for (const StepGroup& group : groups) {
      ForEachUse(group, [&](BufferId id) { last_use_[plan_.WholeOf(id)] = &group; });
    }
    std::vector<UnplacedStep> each_run;
    for (StepGroup& group : groups) {
      PlaceBuffers(group);
      if (group.loop != nullptr) AddLoop(group, static_cast<int>(each_run.size()));
      for (UnplacedStep& step : group.steps) {
        const BufferId result =
            std::ranges::find(step.uses, true, &UnplacedStep::Use::written)->buffer;
        if (const Location place = PlaceOf(result); place.space == Space::kDerived) {
          AddDerivation(program_.derived[place.at], std::move(step));
        } else {
          each_run.push_back(std::move(step));
        }
      }
    }
    const Arena::Layout layout = arena_.Finish();
    for (UnplacedStep& step : each_run) program_.steps.push_back(Finish(std::move(step), layout));
    program_.arena_bytes = layout.bytes.example();
    program_.arena_size = Export(layout.bytes);
  }

 private:
  template <typename Visit>
  static void ForEachUse(const StepGroup& group, const Visit& visit) {
    for (const UnplacedStep& step : group.steps) {
      for (const UnplacedStep::Use& use : step.uses) visit(use.buffer);
    }
  }

  // All that a loop uses lives throughout it.
  void PlaceBuffers(StepGroup& group) {
    for (auto& [step, uses, sizes] : group.steps) {
      for (const UnplacedStep::Use& use : uses) step.buffers.push_back(PlaceOf(use.buffer));
    }
    ForEachUse(group, [&](BufferId used) {
      const BufferId id = plan_.WholeOf(used);
      if (last_use_[id] != &group || places_[id]->space != Space::kArena) return;
      last_use_[id] = nullptr;  // It may be named again.
      arena_.Free(static_cast<int>(places_[id]->at));
    });
  }

  void AddLoop(const StepGroup& group, int begin) {
    const auto amount = [](Dim size) { return StepLoop::Amount{size.example(), Export(size)}; };
    StepLoop loop = {begin, begin + static_cast<int>(group.steps.size()),
                     amount(group.loop->count)};
    int position = 0;
    ForEachUse(group, [&](BufferId id) {
      const PlanBuffer& buffer = buffers_[id];
      if (id == group.loop->counter) loop.counter = position;
      if (buffer.role == Role::kSlice) {
        loop.slices.push_back({position, buffer.slice.slicing, amount(buffer.slice.stride)});
      }
      ++position;
    });
    program_.loops.push_back(std::move(loop));
  }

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
      case Role::kSlice:
        return PlaceOf(buffer.slice.whole);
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

  const kernel::Plan& plan_;
  std::span<const PlanBuffer> buffers_;
  Program& program_;
  std::vector<std::optional<Location>> places_;
  std::vector<const StepGroup*> last_use_;
  Arena arena_;
};

}  // namespace

void Assemble(const kernel::Plan& plan, std::vector<UnplacedStep> steps,
              std::span<const ir::Type> outputs, Program& program) {
  Assembler(plan, program).Run(OverlapCollectives(plan, GroupSteps(plan, std::move(steps))));
  for (const ir::Type& type : outputs) {
    program.outputs.push_back({type.dtype, ExampleShape(type.dims)});
    for (const Dim extent : type.dims) program.output_extents.push_back(Export(extent));
  }
  FinishSizes(program);
}

}  // namespace subjit
