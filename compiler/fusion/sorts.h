// The kernel of a Sort, whose operand is in memory. Each element becomes an unsigned key: its high
// half orders as the element does, and its low half is the position. So any way to sort keys is
// stable.
#ifndef SUBJIT_COMPILER_FUSION_SORTS_H_
#define SUBJIT_COMPILER_FUSION_SORTS_H_

#include "compiler/ir/function.h"
#include "compiler/kernel/plan.h"

namespace subjit::fusion {

// Buffers are named as in trace.h.
kernel::Dispatch DispatchSort(const ir::Function& function, ir::Id id);

}  // namespace subjit::fusion

#endif  // SUBJIT_COMPILER_FUSION_SORTS_H_
