#ifndef SUBJIT_COMPILER_TRANSFORMS_SPLIT_DOTS_H_
#define SUBJIT_COMPILER_TRANSFORMS_SPLIT_DOTS_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/ir/function.h"
#include "compiler/target/machine.h"

namespace subjit::transforms {

struct GemmShape {
  DType dtype = DType::kFloat32;
  int64_t batch = 1;
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  bool is_quantized = false;  // Whether the right operand is made of bytes.
  int source = -1;            // The node that it came from.
};
// Into about how many parts to cut the sum. `is_matrix` says that it has one axis, as a library
// needs.
using SplitChoice = absl::FunctionRef<int64_t(const GemmShape&, bool is_matrix)>;

// The choice for tiles on ordinary arithmetic units.
int64_t PartsThatFill(const GemmShape& shape, const Machine& machine);

// Split-K. A product with a long sum and few results, such as a weight's gradient, has too few
// tiles to fill a GPU. This makes it a batch of products over parts of the sum, which are then
// added up. The parts of 16-bit floats are kept in float32.
absl::StatusOr<ir::Function> SplitDots(ir::Function function, SplitChoice choose);

}  // namespace subjit::transforms

#endif  // SUBJIT_COMPILER_TRANSFORMS_SPLIT_DOTS_H_
