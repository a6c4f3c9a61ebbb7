// Adds an Attention. If it has too few rows to fill the machine, as in a decode step, each row's
// keys are split into parts, and ordinary primitives merge their results.

#ifndef SUBJIT_COMPILER_TRANSFORMS_SPLIT_KEYS_H_
#define SUBJIT_COMPILER_TRANSFORMS_SPLIT_KEYS_H_

#include <optional>

#include "compiler/builder/value.h"
#include "compiler/target/machine.h"
#include "compiler/transforms/key_ranges.h"

namespace subjit::transforms {

// As for ir::Attention, but with no axis of parts.
struct AttentionOperands {
  RangedScores ranged;
  ops::Value values;
  std::optional<ops::Value> factors;
  ir::Attention::Weights weights = ir::Attention::Weights::kSoftmax;
  ir::Axes order;
  DType dtype = DType::kFloat32;  // Of the sums.
  int softmax_source = -1;
};

// Their rows are in the order of the scores.
struct Attended {
  ops::Value sums;
  // The rest is a softmax's alone.
  ops::Value largest;
  ops::Value log_total;  // Of exp(score - largest).
  ops::Value log_sum_exp;
  ops::Value is_empty;  // No score is above minus infinity.
};

Attended AddAttention(const AttentionOperands& operands, const Machine& machine, bool must_split);

}  // namespace subjit::transforms

#endif  // SUBJIT_COMPILER_TRANSFORMS_SPLIT_KEYS_H_
