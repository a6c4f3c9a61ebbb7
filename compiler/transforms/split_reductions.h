#ifndef SUBJIT_COMPILER_TRANSFORMS_SPLIT_REDUCTIONS_H_
#define SUBJIT_COMPILER_TRANSFORMS_SPLIT_REDUCTIONS_H_

#include "absl/status/statusor.h"
#include "compiler/ir/function.h"
#include "compiler/target/machine.h"

namespace subjit::transforms {

// A kernel runs its outer points in parallel, so a long reduction with few results would leave most
// of the machine idle. This makes it a reduction of chunks, and then one of their results. The
// chunks do not depend on the number of threads, so neither does the sum. A variance reads its
// tensor only once.
absl::StatusOr<ir::Function> SplitReductions(ir::Function function, const Machine& machine);

}  // namespace subjit::transforms

#endif  // SUBJIT_COMPILER_TRANSFORMS_SPLIT_REDUCTIONS_H_
