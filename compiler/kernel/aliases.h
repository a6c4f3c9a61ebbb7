// Updates buffers in place. A scatter is a copy and then its updates, and the copy can go if
// nothing reads the old value afterwards:
//
//   dispatch #0 #1: copy           ->    output 0 starts as argument 0
//   dispatch #2 #1: updates              dispatch #2 #1: updates
//
// A map may also write over an operand that it reads for the last time, element for element. So may
// the elementwise work after a reduction, such as the update of running statistics.

#ifndef SUBJIT_COMPILER_KERNEL_ALIASES_H_
#define SUBJIT_COMPILER_KERNEL_ALIASES_H_

#include "absl/functional/function_ref.h"
#include "compiler/kernel/plan.h"

namespace subjit::kernel {

// Merges temporaries, and fills in plan.aliases. `is_dense` takes the position of an argument.
void UpdateInPlace(Plan& plan, absl::FunctionRef<bool(int)> is_dense);

}  // namespace subjit::kernel

#endif  // SUBJIT_COMPILER_KERNEL_ALIASES_H_
