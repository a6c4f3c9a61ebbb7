// Copies that give a kernel's operand a layout which is faster to read. The operand is a Load, or a
// prologue, which the copy then computes. Each function leaves a Load of the copy in the operand's
// place, and the nodes and buffers that it no longer needs for the caller to remove.

#ifndef SUBJIT_COMPILER_KERNEL_COPIES_H_
#define SUBJIT_COMPILER_KERNEL_COPIES_H_

#include <span>

#include "absl/functional/function_ref.h"
#include "compiler/kernel/builder.h"
#include "compiler/kernel/plan.h"

namespace subjit::kernel {

// The size of a dense copy. Overlapping windows count each time.
Dim ElementsRead(const Kernel& kernel, NodeId operand);

// Whether all that `operand` loads is constant.
bool LoadsConstants(const Dispatch& reader, NodeId operand, const Plan& plan);

// Whether it is also read in the same way for every shape, so that one copy serves all runs.
bool IsConstant(const Dispatch& reader, NodeId operand, const Plan& plan);

// The Load that `operand` reads the most elements with, or else any of its nodes.
NodeId LargestLoad(const Kernel& kernel, NodeId operand);

// Whether `operand` makes floats of bytes, so that a copy of it would be larger than they are.
bool Dequantizes(const Kernel& kernel, NodeId operand);

// Adds the nodes of `operand` to `builder`, and the buffers that they load to `buffers`.
// positions[a] is where they read along the reader's axis a, if `guard` holds.
NodeId Recompute(const Dispatch& reader, NodeId operand, Builder& builder,
                 std::span<const Index> positions, NodeId guard, std::vector<BufferId>& buffers);

// Finishes `builder` as the dispatch that fills a new dense buffer. positions[a] is where it reads
// along the reader's axis a. Where `guard` is false it reads nothing, and stores any value. The
// Load's strides are left for the caller to fill in.
Dispatch CopyOperand(Dispatch& reader, NodeId operand, Builder builder,
                     std::span<const Index> positions, NodeId guard, Plan& plan);

// A copy whose axes are `order`, which has all those that the operand moves along.
Dispatch CopyInOrder(Dispatch& reader, NodeId operand, std::span<const int> order, Plan& plan);

// A copy in which `last` is contiguous, and the other axes keep their order.
Dispatch CopyWithAxisLast(Dispatch& reader, NodeId operand, int last, Plan& plan);

// The operand's axes in the order in which its largest Load lies in memory.
ir::Axes MemoryOrder(const Kernel& kernel, NodeId operand);

// Computes each prologue that `stays` is false of in a dispatch of its own. Its second argument is
// 0 for the left operand, and 1 for the right.
void MaterializePrologues(Plan& plan, absl::FunctionRef<bool(const Dispatch&, int)> stays);

}  // namespace subjit::kernel

#endif  // SUBJIT_COMPILER_KERNEL_COPIES_H_
