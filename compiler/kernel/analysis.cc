#include "compiler/kernel/analysis.h"

#include <algorithm>

#include "compiler/kernel/attention.h"

namespace subjit::kernel {

bool Accumulates(const Node& node) {
  return node.op == Op::kReduce || node.op == Op::kDot || node.op == Op::kAttend ||
         node.op == Op::kRowState;
}

bool Sorts(const Node& node) { return node.op == Op::kSort || node.op == Op::kMerge; }

NodeId FindSort(const Kernel& kernel) {
  return static_cast<NodeId>(std::ranges::find_if(kernel.nodes, Sorts) - kernel.nodes.begin());
}

bool ScansInParallel(const Kernel& kernel) {
  const auto scan = std::ranges::find(kernel.nodes, Op::kScan, &Node::op);
  return scan != kernel.nodes.end() && kernel.outer_rank < kernel.rank() &&
         (scan->fn != Fn::kMul || !IsFloat(scan->dtype));
}

absl::InlinedVector<NodeId, 4> Inputs(const Node& node) {
  absl::InlinedVector<NodeId, 4> inputs = node.operands;
  if (node.guard != kNoNode) inputs.push_back(node.guard);
  for (const Index::Term& term : node.index.terms) inputs.push_back(term.node);
  return inputs;
}

std::vector<NodeId> Expression(const Kernel& kernel, NodeId id) {
  std::vector<NodeId> nodes = {id};
  for (size_t next = 0; next < nodes.size(); ++next) {
    for (NodeId input : Inputs(kernel[nodes[next]])) {
      if (std::ranges::count(nodes, input) == 0) nodes.push_back(input);
    }
  }
  std::ranges::sort(nodes);
  return nodes;
}

AxisSet AxesOf(const Kernel& kernel, NodeId id) {
  AxisSet axes = 0;
  for (NodeId node : Expression(kernel, id)) {
    const Dims& strides = kernel[node].index.strides;
    for (int axis = 0; axis < strides.size(); ++axis) {
      if (!strides[axis].Is(0)) axes |= AxisBit(axis);
    }
  }
  return axes;
}

Analysis::Analysis(const Kernel& kernel) : kernel_(kernel), axes_(kernel.size()) {
  for (int axis = kernel.outer_rank; axis < kernel.rank(); ++axis) inner_ |= AxisBit(axis);

  std::vector<int> ready(kernel.size());  // The first stage that can use each node.
  for (NodeId id = 0; id < kernel.size(); ++id) {
    const Node& node = kernel[id];
    for (int axis = 0; axis < node.index.strides.size(); ++axis) {
      if (!node.index.strides[axis].Is(0)) axes_[id] |= AxisBit(axis);
    }
    for (NodeId input : Inputs(node)) {
      axes_[id] |= axes_[input];
      ready[id] = std::max(ready[id], ready[input]);
    }
    // A serial store counts at every point, even if the same value goes to the same place.
    const bool serial_store = node.op == Op::kStore && kernel.kind == Kind::kSerial;
    if (node.op == Op::kScan || serial_store) axes_[id] |= inner_;

    if (!Accumulates(node) && node.op != Op::kStore && node.op != Op::kFault) continue;
    if (ready[id] >= stages_.size()) stages_.resize(ready[id] + 1);
    Stage& stage = stages_[ready[id]];
    (Accumulates(node) || serial_store || DependsOnInner(id) ? stage.loop : stage.once)
        .push_back(id);
    if (Accumulates(node)) {
      axes_[id] &= kernel.kind == Kind::kAttention ? ~SummedAxes(kernel, id) : ~inner_;
      ++ready[id];
    }
  }
}

std::optional<Dim> Analysis::Stride(const Index& index, int axis) const {
  for (const Index::Term& term : index.terms) {
    if (DependsOn(term.node, axis)) return std::nullopt;
  }
  return index.strides[axis];
}

std::vector<NodeId> Analysis::Needs(std::span<const NodeId> sinks,
                                    std::span<const NodeId> known) const {
  enum class Need : uint8_t { kNo, kValue, kRun };
  std::vector<Need> need(kernel_.size(), Need::kNo);
  for (NodeId sink : sinks) need[sink] = Need::kRun;
  std::vector<NodeId> nodes;
  for (NodeId id = kernel_.size() - 1; id >= 0; --id) {
    if (need[id] == Need::kNo) continue;
    nodes.push_back(id);
    if (need[id] == Need::kValue && Accumulates(kernel_[id])) continue;
    if (std::ranges::find(known, id) != known.end()) continue;
    for (NodeId input : Inputs(kernel_[id])) need[input] = std::max(need[input], Need::kValue);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

}  // namespace subjit::kernel
