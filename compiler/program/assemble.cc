#include "compiler/program/assemble.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/program/arena.h"

namespace subjit {
namespace {

using kernel::BufferId;
using kernel::PlanBuffer;
using Role = PlanBuffer::Role;
using Space = Location::Space;

int64_t Aligned(int64_t bytes) {
  return CeilDiv(bytes, kBufferAlignment).value() * kBufferAlignment;
}

class Assembler {
 public:
  Assembler(std::span<const PlanBuffer> buffers, Program& program)
      : buffers_(buffers), program_(program), places_(buffers.size()), last_use_(buffers.size()) {}

  void Run(std::vector<UnplacedStep> steps) {
    for (int i = 0; i < steps.size(); ++i) {
      for (const UnplacedStep::Use& use : steps[i].uses) last_use_[use.buffer] = i;
    }
    for (int i = 0; i < steps.size(); ++i) {
      auto& [step, uses] = steps[i];
      for (const UnplacedStep::Use& use : uses) step.buffers.push_back(PlaceOf(use.buffer));
      for (const UnplacedStep::Use& use : uses) {
        if (last_use_[use.buffer] != i || places_[use.buffer]->space != Space::kArena) continue;
        last_use_[use.buffer] = -1;  // A step that works in place names it twice.
        arena_.Free(places_[use.buffer]->at, Aligned(buffers_[use.buffer].bytes.value()));
      }
      const BufferId result = std::ranges::find(uses, true, &UnplacedStep::Use::written)->buffer;
      if (places_[result]->space == Space::kDerived) {
        AddDerivation(program_.derived[places_[result]->at], std::move(steps[i]));
      } else {
        program_.steps.push_back(std::move(step));
      }
    }
    program_.arena_bytes = arena_.size();
  }

 private:
  Location PlaceOf(BufferId id) {
    if (!places_[id]) places_[id] = Place(buffers_[id]);
    return *places_[id];
  }

  Location Place(const PlanBuffer& buffer) {
    const int64_t bytes = buffer.bytes.value();
    switch (buffer.role) {
      case Role::kArgument:
        return {Space::kArgument, buffer.position};
      case Role::kOutput:
        return {Space::kOutput, buffer.position};
      case Role::kStatus:
        return {Space::kStatus, 0};
      case Role::kLiteral: {
        const int64_t offset = Aligned(static_cast<int64_t>(program_.literals.size()));
        program_.literals.resize(offset);
        program_.literals.append(reinterpret_cast<const char*>(buffer.literal.data()), bytes);
        return {Space::kLiterals, offset};
      }
      case Role::kTemporary:
        break;
    }
    if (!buffer.is_constant) return {Space::kArena, arena_.Allocate(Aligned(bytes))};
    program_.derived.push_back({.bytes = bytes});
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
              Program& program) {
  Assembler(buffers, program).Run(std::move(steps));
}

}  // namespace subjit
