// The parts of an attention kernel. Causal attention with four queries to each head of keys is
//
//   attention i0<2 | i1<100 i2<4 i3<100 i4<64 i5<64      batch | rows..., key, column, depths...
//     %0 = load b0[51200*i0 + 64*i1 + 6400*i2 + i5]      %4 = 0
//     %1 = load b1[6400*i0 + 64*i3 + i5]                 %5 = i1 + 1
//     %2 = dot %0 %1                                     %6 = attend softmax %2 %3 %4 %5 ...
//     %3 = load b2[6400*i0 + 64*i3 + i4]                 store b3[...] %6
//
// The rows of one point of the batch share their keys and values. Each Dot sums over a depth axis
// of its own. Its operands, a query and then a key, and the value are Loads with no guard that are
// contiguous along the depth or the column, whose extents are fixed. Their terms depend on none of
// the last axes.

#ifndef SUBJIT_COMPILER_KERNEL_ATTENTION_H_
#define SUBJIT_COMPILER_KERNEL_ATTENTION_H_

#include <vector>

#include "compiler/ir/function.h"
#include "compiler/kernel/analysis.h"
#include "compiler/kernel/kernel.h"

namespace subjit::kernel {

struct Attention {
  using Weights = ir::Attention::Weights;

  Weights weights = Weights::kSoftmax;
  int key_axis = 0;  // The rows end here.

  std::vector<NodeId> dots;
  NodeId attend = kNoNode;
  NodeId score = kNoNode;
  NodeId value = kNoNode;
  NodeId first = kNoNode;
  NodeId end = kNoNode;
  NodeId plain_first = kNoNode;
  NodeId plain_end = kNoNode;
  NodeId factor = kNoNode;  // There may be none.
  float bias = 0;

  // The Stores that depend on the column, and the others. Either may be empty.
  std::vector<NodeId> sum_stores;
  std::vector<NodeId> row_stores;
  std::vector<NodeId> row_states;
  std::vector<NodeId> faults;

  bool is_softmax() const { return weights != Weights::kScores; }
  int column_axis() const { return key_axis + 1; }
  int depth_axis(int dot) const { return key_axis + 2 + dot; }

  // The score, the factor and the Faults: what is evaluated for each pair of a row and a key.
  std::vector<NodeId> PairNodes() const;
};

Attention AttentionOf(const Kernel& kernel);

// The axes that a Dot, an Attend or a RowState of such a kernel takes away from its operands.
AxisSet SummedAxes(const Kernel& kernel, NodeId id);

}  // namespace subjit::kernel

#endif  // SUBJIT_COMPILER_KERNEL_ATTENTION_H_
