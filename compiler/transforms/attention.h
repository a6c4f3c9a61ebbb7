// Finds attention in primitives, whichever ops they came from:
//
//   Dot(Softmax(f(Dot(q, k))), v)   ->   Attention(f(ScoreDot(q, k)), v)
//
// It also finds the products of a backward pass, whose weights are an exponential of one or two
// such Dots with no softmax. Scores that anything else reads are stored anyway, and are left alone.

#ifndef SUBJIT_COMPILER_TRANSFORMS_ATTENTION_H_
#define SUBJIT_COMPILER_TRANSFORMS_ATTENTION_H_

#include "absl/status/statusor.h"
#include "compiler/ir/function.h"
#include "compiler/target/machine.h"

namespace subjit::transforms {

// What is done to small tensors too.
struct ForcedSteps {
  bool searches = false;  // For the keys that a mask hides.
  bool splits = false;
};

absl::StatusOr<ir::Function> FindAttention(ir::Function function, const Machine& machine,
                                           ForcedSteps forced);

}  // namespace subjit::transforms

#endif  // SUBJIT_COMPILER_TRANSFORMS_ATTENTION_H_
