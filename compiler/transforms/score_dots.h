// Turns the products that scores are computed from into ScoreDots.

#ifndef SUBJIT_COMPILER_TRANSFORMS_SCORE_DOTS_H_
#define SUBJIT_COMPILER_TRANSFORMS_SCORE_DOTS_H_

#include <optional>
#include <vector>

#include "compiler/builder/value.h"

namespace subjit::transforms {

// The widest query, key or value that a kernel holds in registers.
inline constexpr int kLargestHead = 256;

// Whether it is a Dot over one axis that accumulates in float32.
bool IsFloatProduct(ops::Value x);

struct LiftedScores {
  ops::Value scores;
  std::vector<ops::Value> dots;  // Those that were replaced: one or two.
  bool has_exp = false;
};

// Keys are the last axis. Nothing if `scores` is not computed from a product of queries and keys.
std::optional<LiftedScores> LiftScoreDots(ops::Value scores);

// AxisBeneath, for a view that only reorders elements and keeps that axis whole.
std::optional<int> WholeAxisBeneath(ops::Value view, int axis);

}  // namespace subjit::transforms

#endif  // SUBJIT_COMPILER_TRANSFORMS_SCORE_DOTS_H_
