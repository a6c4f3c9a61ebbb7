#include "compiler/fusion/fuse.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/fusion/groups.h"
#include "compiler/fusion/roots.h"
#include "compiler/fusion/rounding.h"
#include "compiler/fusion/routines.h"
#include "compiler/fusion/trace.h"
#include "compiler/ir/index_fault.h"
#include "compiler/kernel/simplify.h"
#include "support/status.h"

namespace subjit::fusion {
namespace {

using kernel::PlanBuffer;

// Whether the result is its operand's elements in the same order.
bool KeepsOrder(const ir::Function& function, const ir::Instruction& instruction) {
  const auto* view = instruction.As<ir::View>();
  if (view == nullptr) return instruction.Is<ir::Reshape>();
  const ir::Type& input = function[instruction.operands[0]].type;
  const Dims input_strides = DenseStrides(input.dims);
  Dims strides(instruction.type.rank(), 0);
  for (const ir::View::Term& term : view->terms) {
    strides[term.result_axis] += term.step * input_strides[term.operand_axis];
  }
  const Dims dense = DenseStrides(instruction.type.dims);
  for (int axis = 0; axis < strides.size(); ++axis) {
    if (!instruction.type.dims[axis].Is(1) && !Same(strides[axis], dense[axis])) return false;
  }
  return Same(input.size(), instruction.type.size());
}

// The value that has the same elements in the same order, and is no mere view of another.
ir::Id Beneath(const ir::Function& function, ir::Id id) {
  while (KeepsOrder(function, function[id])) id = function[id].operands[0];
  return id;
}

// Finds, for each output that is not empty, an instruction to compute straight into it. An
// argument, or a value that fills an earlier output, gets a copy.
absl::flat_hash_map<ir::Id, int> AssignOutputs(ir::Function& function) {
  absl::flat_hash_map<ir::Id, int> positions;
  for (int position = 0; position < function.outputs.size(); ++position) {
    ir::Id id = Beneath(function, function.outputs[position]);
    if (function[id].type.size().Is(0)) continue;
    if (function[id].operands.empty() || positions.contains(id)) {
      function.instructions.push_back({ir::Reshape{}, {id}, function[id].type});
      id = function.size() - 1;
    }
    positions[id] = position;
  }
  return positions;
}

// Drops the stores of values that are used only within their own kernel, and then the dispatches
// that have no effect.
void RemoveUnreadStores(std::vector<kernel::Dispatch>& dispatches, std::vector<bool> is_read) {
  for (auto dispatch = dispatches.rbegin(); dispatch != dispatches.rend(); ++dispatch) {
    if (dispatch->callee != nullptr) {
      for (kernel::BufferId buffer : dispatch->buffers) is_read[buffer] = true;
      continue;
    }
    for (kernel::Node& node : dispatch->kernel.nodes) {
      if (node.op == kernel::Op::kStore && !is_read[dispatch->buffers[node.buffer]]) node = {};
    }
    kernel::Simplify(*dispatch);
    for (int i = 0; i < dispatch->buffers.size(); ++i) {
      if (!dispatch->kernel.buffers[i].written) is_read[dispatch->buffers[i]] = true;
    }
  }
  std::erase_if(dispatches,
                [](const kernel::Dispatch& dispatch) { return dispatch.buffers.empty(); });
}

std::vector<int> NodesOf(const ir::Function& function, std::span<const ir::Id> instructions) {
  std::vector<int> nodes;
  for (ir::Id id : instructions) {
    if (function[id].source >= 0) nodes.push_back(function[id].source);
  }
  std::ranges::sort(nodes);
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
  return nodes;
}

PlanBuffer DescribeBuffer(const ir::Instruction& instruction, bool is_constant) {
  if (instruction.type.size().Is(0)) return {.bytes = 1};  // A routine gets an address for it.
  PlanBuffer buffer = {.bytes = instruction.type.size() * SizeOf(instruction.type.dtype),
                       .is_constant = is_constant};
  if (const auto* parameter = instruction.As<ir::Parameter>()) {
    buffer.role = PlanBuffer::Role::kArgument;
    buffer.position = parameter->index;
  } else if (IsInMemory(instruction)) {
    buffer.role = PlanBuffer::Role::kLiteral;
    buffer.literal = instruction.As<ir::Literal>()->value;
  }
  return buffer;
}

}  // namespace

absl::StatusOr<kernel::Plan> Fuse(ir::Function function, std::vector<Declined>* declined) {
  for (ir::Instruction& user : function.instructions) {
    if (!user.Is<ir::Call>()) continue;
    for (ir::Id& operand : user.operands) operand = Beneath(function, operand);
  }
  const RoutineResults routines = CompleteResults(function);
  const absl::flat_hash_map<ir::Id, int> output_positions = AssignOutputs(function);
  std::vector<bool> is_output(function.size());
  for (const auto& [id, position] : output_positions) is_output[id] = true;

  const std::vector<bool> is_constant = FindConstants(function, is_output);
  ChooseRoundings(function, is_output, is_constant);
  kernel::Plan plan;
  SUBJIT_ASSIGN_OR_RETURN(plan.dispatches,
                          GroupRoots(function, ChooseRoots(function, is_output, is_constant),
                                     is_constant, routines, declined));
  RemoveUnreadStores(plan.dispatches, is_output);

  absl::flat_hash_map<ir::Id, kernel::BufferId> buffer_ids;
  auto describe = [&](ir::Id id) -> PlanBuffer {
    if (id == kStatusBuffer)
      return {.role = PlanBuffer::Role::kStatus, .bytes = sizeof(IndexFault)};
    PlanBuffer buffer = DescribeBuffer(function[id], is_constant[id]);
    if (is_output[id]) {
      buffer.role = PlanBuffer::Role::kOutput;
      buffer.position = output_positions.at(id);
    }
    return buffer;
  };
  for (kernel::Dispatch& dispatch : plan.dispatches) {
    kernel::RoundStoredValues(dispatch.kernel);
    dispatch.sources = NodesOf(function, dispatch.sources);
    for (kernel::BufferId& buffer : dispatch.buffers) {
      const auto [entry, is_new] = buffer_ids.try_emplace(buffer);
      if (is_new) entry->second = plan.AddBuffer(describe(buffer));
      buffer = entry->second;
    }
  }
  return plan;
}

}  // namespace subjit::fusion
