// A contraction seen as a batch of GEMMs: result[batch, m, n] = sum of left[batch, m, k] *
// right[batch, k, n]. Each of the four may be any number of the kernel's axes, in any order.

#ifndef SUBJIT_COMPILER_KERNEL_GEMM_H_
#define SUBJIT_COMPILER_KERNEL_GEMM_H_

#include <span>

#include "compiler/ir/function.h"
#include "compiler/kernel/kernel.h"

namespace subjit::kernel {

struct Gemm {
  NodeId dot = kNoNode;
  NodeId left = kNoNode;
  NodeId right = kNoNode;
  // Ascending.
  ir::Axes batch;
  ir::Axes m;
  ir::Axes n;
  ir::Axes k;

  // The same product with its operands exchanged.
  Gemm Transposed() const { return {dot, right, left, batch, n, m, k}; }
};

NodeId FindDot(const Kernel& contraction);
Gemm GemmOf(const Kernel& contraction);

// The number of points on `axes`.
Dim Extent(const Kernel& kernel, std::span<const int> axes);

// The operands that follow the two factors of a Dot in blocks. The first inner axis counts blocks,
// and the Dot gives the sum over them of
//
//   row scale * column scale * (the block's sum of products - row sum * column zero)
//
// Its `bits` says how many bits the unsigned right factor has.
enum BlockOperand : uint8_t {
  kRowTerms = 2,  // A Load of the row's scale. The sum of its left factors is the next element.
  kColumnScale,
  kColumnZero,
  kBlockOperands,
};
inline bool HasBlocks(const Node& dot) { return dot.operands.size() > 2; }

// Whether an operand of the Dot is more than a plain Load.
inline bool IsPrologue(const Node& operand) {
  return operand.op != Op::kLoad || operand.guard != kNoNode;
}

}  // namespace subjit::kernel

#endif  // SUBJIT_COMPILER_KERNEL_GEMM_H_
