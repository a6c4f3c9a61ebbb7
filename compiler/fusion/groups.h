// Puts roots together into kernels.

#ifndef SUBJIT_COMPILER_FUSION_GROUPS_H_
#define SUBJIT_COMPILER_FUSION_GROUPS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/fusion/routines.h"
#include "compiler/ir/function.h"
#include "compiler/kernel/plan.h"

namespace subjit::fusion {

// Calls, in an order in which they can run, that store every root. Buffers are named as in trace.h.
// A constant root has calls of its own.
absl::StatusOr<std::vector<kernel::Call>> GroupRoots(const ir::Function& function,
                                                     std::vector<bool> is_root,
                                                     const std::vector<bool>& is_constant,
                                                     const RoutineResults& routines);

}  // namespace subjit::fusion

#endif  // SUBJIT_COMPILER_FUSION_GROUPS_H_
