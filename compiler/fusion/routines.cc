#include "compiler/fusion/routines.h"

#include <utility>

#include "compiler/kernel/builder.h"

namespace subjit::fusion {
namespace {

constexpr ir::Id kMissing = -1;

kernel::Kernel Zeroing(const ir::Type& type) {
  kernel::Builder builder(kernel::Kind::kMap, {type.size()}, 1);
  const int buffer = builder.AddBuffer({.dtype = type.dtype, .written = true});
  builder.Store(buffer, builder.Axis(0), builder.Constant(type.dtype, 0));
  return std::move(builder).Finish();
}

}  // namespace

RoutineResults CompleteResults(ir::Function& function) {
  RoutineResults results;
  const ir::Id size = function.size();
  for (ir::Id id = 0; id < size; ++id) {
    const ir::Instruction& instruction = function[id];
    if (!instruction.results().empty()) results[id].resize(instruction.results().size(), kMissing);
    if (const auto* result = instruction.As<ir::Result>()) {
      results[instruction.operands[0]][result->index] = id;
    }
  }
  for (ir::Id id = 0; id < size; ++id) {
    for (int index = 0; index < function[id].results().size(); ++index) {
      if (results[id][index] != kMissing) continue;
      results[id][index] = function.size();
      function.instructions.push_back(
          {ir::Result{index}, {id}, function[id].results()[index], function[id].source});
    }
  }
  return results;
}

std::vector<kernel::Dispatch> DispatchRoutine(const ir::Function& function, ir::Id id,
                                              std::span<const ir::Id> results) {
  kernel::Dispatch dispatch = {.kernel = {.kind = kernel::Kind::kRoutine},
                               .sources = {id},
                               .callee = function[id].As<ir::Call>()->callee};
  const auto bind = [&](ir::Id value, bool written) {
    dispatch.kernel.buffers.push_back({.dtype = function[value].type.dtype, .written = written});
    dispatch.buffers.push_back(value);
  };
  for (const ir::Id operand : function[id].operands) bind(operand, /*written=*/false);

  std::vector<kernel::Dispatch> dispatches;
  const auto* custom = std::get_if<CustomCall>(&dispatch.callee->routine);
  for (const ir::Id result : results) {
    bind(result, /*written=*/true);
    if (custom != nullptr && custom->plan.zero_outputs && function[result].type.size() > 0) {
      dispatches.push_back({Zeroing(function[result].type), {result}, {id}});
    }
  }
  dispatches.push_back(std::move(dispatch));
  return dispatches;
}

}  // namespace subjit::fusion
