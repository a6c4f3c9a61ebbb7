// Exporters hide keys by adding the lowest finite number to their scores, not minus infinity. That
// is only a bias: a large score can outweigh it, and a row that is all hidden weighs every key. So
// each run bounds each row's scores by the sizes of the query and the keys, and a row skips its
// hidden keys only if their weights are surely 0, and all values finite.

#ifndef SUBJIT_COMPILER_TRANSFORMS_FINITE_MASKS_H_
#define SUBJIT_COMPILER_TRANSFORMS_FINITE_MASKS_H_

#include <optional>

#include "compiler/transforms/key_ranges.h"

namespace subjit::transforms {

// Nothing unless `scores`, whose keys are the last axis, are a ScoreDot plus such a mask.
std::optional<RangedScores> FindFiniteRanges(ops::Value scores, ops::Value values);

}  // namespace subjit::transforms

#endif  // SUBJIT_COMPILER_TRANSFORMS_FINITE_MASKS_H_
