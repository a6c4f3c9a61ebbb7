#include "compiler/kernel/simplify.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/kernel/analysis.h"
#include "compiler/kernel/attention.h"

namespace subjit::kernel {
namespace {

// Whether `axis` continues where the next one ends, and not just at the present sizes.
bool JoinsNext(const Kernel& kernel, int axis) {
  return std::ranges::all_of(kernel.nodes, [&](const Node& node) {
    const Dims& strides = node.index.strides;
    if (strides.empty()) return true;
    const Dim span = strides[axis + 1] * kernel.extents[axis + 1];
    return Same(strides[axis], span) && strides[axis].varies() == span.varies();
  });
}

void JoinAxes(Kernel& kernel) {
  const int end = kernel.kind == Kind::kAttention ? AttentionOf(kernel).key_axis : kernel.rank();
  for (int axis = end - 2; axis >= 0; --axis) {
    if (axis + 1 == kernel.outer_rank || !JoinsNext(kernel, axis)) continue;
    kernel.extents[axis + 1] *= kernel.extents[axis];
    kernel.extents.erase(kernel.extents.begin() + axis);
    if (axis < kernel.outer_rank) --kernel.outer_rank;
    for (Node& node : kernel.nodes) {
      Dims& strides = node.index.strides;
      if (!strides.empty()) strides.erase(strides.begin() + axis);
    }
  }
}

}  // namespace

void Renumber(Node& node, std::span<const NodeId> new_ids) {
  for (NodeId& operand : node.operands) operand = new_ids[operand];
  for (Index::Term& term : node.index.terms) term.node = new_ids[term.node];
  if (node.guard != kNoNode) node.guard = new_ids[node.guard];
}

void RemoveDeadNodes(Kernel& kernel) {
  std::vector<bool> live(kernel.size());
  for (NodeId id = kernel.size() - 1; id >= 0; --id) {
    if (kernel[id].op == Op::kStore || kernel[id].op == Op::kFault) live[id] = true;
    if (!live[id]) continue;
    for (NodeId input : Inputs(kernel[id])) live[input] = true;
  }
  std::vector<NodeId> new_ids(kernel.size());
  std::vector<Node> nodes;
  for (NodeId id = 0; id < kernel.size(); ++id) {
    if (!live[id]) continue;
    new_ids[id] = static_cast<NodeId>(nodes.size());
    Renumber(nodes.emplace_back(std::move(kernel.nodes[id])), new_ids);
  }
  kernel.nodes = std::move(nodes);
}

void RemoveDeadBuffers(Dispatch& dispatch) {
  std::vector<int> new_ids(dispatch.buffers.size(), -1);
  std::vector<Buffer> declared;
  std::vector<BufferId> bound;
  for (Node& node : dispatch.kernel.nodes) {
    if (node.buffer < 0) continue;
    if (new_ids[node.buffer] < 0) {
      new_ids[node.buffer] = static_cast<int>(bound.size());
      declared.push_back(dispatch.kernel.buffers[node.buffer]);
      bound.push_back(dispatch.buffers[node.buffer]);
    }
    node.buffer = new_ids[node.buffer];
  }
  dispatch.kernel.buffers = std::move(declared);
  dispatch.buffers = std::move(bound);
}

void Simplify(Dispatch& dispatch) {
  RemoveDeadNodes(dispatch.kernel);
  RemoveDeadBuffers(dispatch);
  JoinAxes(dispatch.kernel);
}

void PermuteAxes(Kernel& kernel, std::span<const int> order) {
  auto permute = [&](Dims& dims) {
    const Dims old = dims;
    for (int axis = 0; axis < dims.size(); ++axis) dims[axis] = old[order[axis]];
  };
  permute(kernel.extents);
  for (Node& node : kernel.nodes) permute(node.index.strides);
}

void RoundStoredValues(Kernel& kernel) {
  std::vector<bool> is_stored(kernel.size());
  for (const Node& node : kernel.nodes) {
    if (node.op == Op::kStore && IsNarrowFloat(node.dtype)) is_stored[node.operands[0]] = true;
  }
  if (std::ranges::count(is_stored, true) == 0) return;
  std::vector<NodeId> computed(kernel.size());
  std::vector<NodeId> rounded(kernel.size());
  std::vector<Node> nodes;
  for (NodeId id = 0; id < kernel.size(); ++id) {
    Node& node = nodes.emplace_back(std::move(kernel.nodes[id]));
    const bool rounds =
        node.op == Op::kStore || (node.fn == Fn::kCast && IsNarrowFloat(node.dtype));
    const bool rounds_by_itself = rounds && node.fn.value_or(Fn::kCast) == Fn::kCast &&
                                  nodes[computed[node.operands[0]]].dtype == node.dtype;
    Renumber(node, rounds_by_itself ? computed : rounded);
    computed[id] = rounded[id] = static_cast<NodeId>(nodes.size() - 1);
    if (!is_stored[id] || rounds || node.op == Op::kLoad || node.op == Op::kConstant) continue;
    nodes.push_back(
        {.op = Op::kApply, .dtype = node.dtype, .fn = Fn::kCast, .operands = {computed[id]}});
    ++rounded[id];
  }
  kernel.nodes = std::move(nodes);
  RemoveDeadNodes(kernel);
}

}  // namespace subjit::kernel
