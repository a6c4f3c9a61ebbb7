// Rewrites of a finished kernel.

#ifndef SUBJIT_COMPILER_KERNEL_SIMPLIFY_H_
#define SUBJIT_COMPILER_KERNEL_SIMPLIFY_H_

#include <span>

#include "compiler/kernel/plan.h"

namespace subjit::kernel {

// Removes the nodes and buffers that no Store or Fault needs, and joins neighbouring axes that
// every index walks as one.
void Simplify(Dispatch& dispatch);

// Replaces each input `id` of the node by new_ids[id].
void Renumber(Node& node, std::span<const NodeId> new_ids);

// The nodes that no Store or Fault needs. The others keep their order.
void RemoveDeadNodes(Kernel& kernel);

// Leaves the buffers that are in use, in the order of first use, so that equal kernels read alike.
void RemoveDeadBuffers(Dispatch& dispatch);

// Makes old axis order[a] the new axis a.
void PermuteAxes(Kernel& kernel, std::span<const int> order);

// Where a 16-bit float is both stored and used, rounds it for those uses. They then see what the
// kernels that load it do.
void RoundStoredValues(Kernel& kernel);

}  // namespace subjit::kernel

#endif  // SUBJIT_COMPILER_KERNEL_SIMPLIFY_H_
