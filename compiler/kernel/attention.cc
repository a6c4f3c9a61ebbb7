#include "compiler/kernel/attention.h"

#include <algorithm>
#include <bit>

namespace subjit::kernel {
namespace {

int KeyAxis(const Kernel& kernel) {
  return kernel.rank() - 2 -
         static_cast<int>(std::ranges::count(kernel.nodes, Op::kDot, &Node::op));
}

}  // namespace

std::vector<NodeId> Attention::PairNodes() const {
  std::vector<NodeId> nodes = faults;
  nodes.push_back(score);
  if (factor != kNoNode) nodes.push_back(factor);
  return nodes;
}

Attention AttentionOf(const Kernel& kernel) {
  Attention attention = {.key_axis = KeyAxis(kernel)};
  for (NodeId id = 0; id < kernel.size(); ++id) {
    const Node& node = kernel[id];
    if (node.op == Op::kDot) attention.dots.push_back(id);
    if (node.op == Op::kFault) attention.faults.push_back(id);
    if (node.op == Op::kRowState) attention.row_states.push_back(id);
    if (node.op == Op::kStore) {
      const bool is_per_row = node.index.strides[attention.column_axis()].Is(0);
      (is_per_row ? attention.row_stores : attention.sum_stores).push_back(id);
    }
    if (node.op != Op::kAttend) continue;
    attention.attend = id;
    attention.weights = static_cast<Attention::Weights>(node.bits.value());
    attention.score = node.operands[ir::Attention::kScores];
    attention.value = node.operands[ir::Attention::kValues];
    attention.first = node.operands[ir::Attention::kFirst];
    attention.end = node.operands[ir::Attention::kEnd];
    attention.plain_first = node.operands[ir::Attention::kPlainFirst];
    attention.plain_end = node.operands[ir::Attention::kPlainEnd];
    if (node.operands.size() > ir::Attention::kFactors + 1)
      attention.factor = node.operands[ir::Attention::kFactors];
    attention.bias =
        std::bit_cast<float>(static_cast<uint32_t>(kernel[node.operands.back()].bits.value()));
  }
  return attention;
}

AxisSet SummedAxes(const Kernel& kernel, NodeId id) {
  const int key = KeyAxis(kernel);
  if (kernel[id].op == Op::kDot) return AxisBit(kernel.rank()) - AxisBit(key + 2);
  return AxisBit(kernel[id].op == Op::kAttend ? key : key + 1);
}

}  // namespace subjit::kernel
