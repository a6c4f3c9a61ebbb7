// Rewrites the primitives that have no kernels of their own into those that do.

#ifndef SUBJIT_COMPILER_TRANSFORMS_DECOMPOSE_H_
#define SUBJIT_COMPILER_TRANSFORMS_DECOMPOSE_H_

#include "absl/status/statusor.h"
#include "compiler/ir/function.h"
#include "compiler/target/machine.h"

namespace subjit::transforms {

// A function with the same parameters and results, no Convolution, and only the Sorts that kernels
// do (decompose_sort.h). What replaces an instruction keeps its `source`. It fails only if an
// intermediate tensor would be too large.
absl::StatusOr<ir::Function> Decompose(const ir::Function& function, const TopKRule& top_k = {});

}  // namespace subjit::transforms

#endif  // SUBJIT_COMPILER_TRANSFORMS_DECOMPOSE_H_
