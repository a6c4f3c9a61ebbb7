// What is reported of an index that is out of range, by kernels, the evaluator and the builder.

#ifndef SUBJIT_COMPILER_IR_INDEX_FAULT_H_
#define SUBJIT_COMPILER_IR_INDEX_FAULT_H_

#include <cstdint>
#include <limits>

#include "absl/status/status.h"
#include "compiler/ir/function.h"

namespace subjit {

// A run's status buffer. The one thread that changes `code` from 0 fills in the rest, so the three
// belong together. compiler/gpu/device/fault.h has the same layout.
struct IndexFault {
  int32_t code = 0;  // 1 + the position in the subgraph of the node at fault.
  int64_t index = 0;
  int64_t extent = 0;  // Negated if it has been added to the indices that were negative.
};

// The index by which an op fails a run for lengths that contradict each other. It is not shown.
inline constexpr int64_t kImpossibleIndex = std::numeric_limits<int64_t>::min() + 1234567;

// "index out of range: 7 is not in [-5, 4]"
absl::Status IndexOutOfRange(int64_t index, int64_t extent, bool counts_from_end);

// The same, with the index as it was written.
absl::Status IndexOutOfRange(const IndexFault& fault);

namespace ir {

// Whether `indices` views the result of ops::WrapIndices for this extent. Only a message
// may depend on that.
bool CountsFromEnd(const Function& function, Id indices, int64_t extent);

}  // namespace ir
}  // namespace subjit

#endif  // SUBJIT_COMPILER_IR_INDEX_FAULT_H_
