#ifndef SUBJIT_COMPILER_FUSION_FUSE_H_
#define SUBJIT_COMPILER_FUSION_FUSE_H_

#include "absl/status/statusor.h"
#include "compiler/fusion/groups.h"
#include "compiler/ir/function.h"
#include "compiler/kernel/plan.h"

namespace subjit::fusion {

// Turns a function that has been decomposed into as few kernels as it can, and as little memory
// traffic. Each output gets a buffer of its own, which dispatches write unless it is empty.
absl::StatusOr<kernel::Plan> Fuse(ir::Function function, std::vector<Declined>* declined = nullptr);

}  // namespace subjit::fusion

#endif  // SUBJIT_COMPILER_FUSION_FUSE_H_
