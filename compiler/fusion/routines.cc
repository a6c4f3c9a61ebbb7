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
  std::vector<ir::Id> firsts;
  for (ir::Id id = 0; id < function.size(); ++id) {
    const auto* call = function[id].As<ir::Call>();
    if (call == nullptr) continue;
    const auto [entry, is_new] =
        results.try_emplace(call->callee.get(), call->callee->results.size(), kMissing);
    entry->second[call->result] = id;
    if (is_new) firsts.push_back(id);
  }
  for (const ir::Id first : firsts) {
    ir::Instruction fellow = function[first];
    auto& [callee, result] = std::get<ir::Call>(fellow.primitive);
    for (result = 0; result < callee->results.size(); ++result) {
      ir::Id& id = results[callee.get()][result];
      if (id != kMissing) continue;
      id = function.size();
      fellow.type = callee->results[result];
      function.instructions.push_back(fellow);
    }
  }
  return results;
}

std::vector<kernel::Call> CallRoutine(const ir::Function& function, const RoutineResults& results,
                                      ir::Id id) {
  kernel::Call call = {.kernel = {.kind = kernel::Kind::kRoutine},
                       .sources = {id},
                       .callee = function[id].As<ir::Call>()->callee};
  const auto bind = [&](ir::Id value, bool written) {
    call.kernel.buffers.push_back({.dtype = function[value].type.dtype, .written = written});
    call.buffers.push_back(value);
  };
  for (const ir::Id operand : function[id].operands) bind(operand, /*written=*/false);

  std::vector<kernel::Call> calls;
  const auto* custom = std::get_if<CustomCall>(&call.callee->routine);
  for (const ir::Id result : results.at(call.callee.get())) {
    bind(result, /*written=*/true);
    if (custom != nullptr && custom->plan.zero_outputs && function[result].type.size() > 0) {
      calls.push_back({Zeroing(function[result].type), {result}, {id}});
    }
  }
  calls.push_back(std::move(call));
  return calls;
}

}  // namespace subjit::fusion
