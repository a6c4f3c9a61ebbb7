// Recognizes the weights of attention: a softmax, and what ops and exports do to it afterwards.
#ifndef SUBJIT_COMPILER_TRANSFORMS_SOFTMAX_PATTERN_H_
#define SUBJIT_COMPILER_TRANSFORMS_SOFTMAX_PATTERN_H_

#include <optional>

#include "compiler/builder/value.h"

namespace subjit::transforms {

struct Softmax {
  ops::Value scores;  // These two have the dims of the weights.
  std::optional<ops::Value> factors;
  ir::Attention::Weights weights = ir::Attention::Weights::kSoftmax;
  int source = -1;

  // As the softmax itself has them.
  ops::Value input;
  int axis = 0;
  bool has_own_state = true;  // Whether `scores` has its maxima and totals, in the same order.
};

// `narrow` is the dtype of the values, to which the weights may be rounded.
std::optional<Softmax> MatchSoftmax(ops::Value weights, int axis, DType narrow);

}  // namespace subjit::transforms

#endif  // SUBJIT_COMPILER_TRANSFORMS_SOFTMAX_PATTERN_H_
