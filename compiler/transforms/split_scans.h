// A few long scans would leave most of a GPU idle. This scans chunks, then their totals, and
// combines the two:
//
//   [1 2 3 4 5 6]  ->  [1 3 6] [4 9 15]  ->  before each chunk [0] [6]  ->  [1 3 6 10 15 21]
#ifndef SUBJIT_COMPILER_TRANSFORMS_SPLIT_SCANS_H_
#define SUBJIT_COMPILER_TRANSFORMS_SPLIT_SCANS_H_

#include "absl/status/statusor.h"
#include "compiler/ir/function.h"
#include "compiler/target/machine.h"

namespace subjit::transforms {

// `rows` is for scans along the last axis. Products of floats stay whole, since a chunk could
// overflow after a zero.
absl::StatusOr<ir::Function> SplitScans(ir::Function function, const SplitRule& rows,
                                        const SplitRule& columns);

}  // namespace subjit::transforms

#endif  // SUBJIT_COMPILER_TRANSFORMS_SPLIT_SCANS_H_
