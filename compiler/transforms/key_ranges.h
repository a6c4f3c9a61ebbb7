// Reads from a mask which keys each row of attention sees, so that kernels skip the others:
//
//   Select(key <= query, s, -inf)   ->   s, first = 0, end = query + 1
//
// A comparison of positions leaves the scores. Any other condition stays, and gives the first and
// the last key at which it holds.

#ifndef SUBJIT_COMPILER_TRANSFORMS_KEY_RANGES_H_
#define SUBJIT_COMPILER_TRANSFORMS_KEY_RANGES_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "compiler/builder/value.h"

namespace subjit::transforms {

// The axis of the operand that an axis of a View or Reshape steps along one by one, if there is
// one.
std::optional<int> AxisBeneath(ops::Value view, int axis);

bool IsView(ops::Value value);

// What `view` does, done to a value that has the dims of its operand.
ops::Value SameView(ops::Value view, ops::Value operand);

struct RangedScores {
  ops::Value scores;  // Right within the range.
  // These int64s lie in [0, keys], and broadcast to the scores' dims less the last.
  ops::Value first;
  ops::Value end;
  // As for ir::Attention.
  ops::Value plain_first;
  ops::Value plain_end;
  float bias = 0;
};

// Keys are the last axis. Outside the range, `scores` is `hidden`. With `searches`, masks that are
// data are searched for their ranges too.
RangedScores FindKeyRanges(ops::Value scores, double hidden, bool searches);

// The most elements of a mask to search.
inline constexpr int64_t kLargestSearch = int64_t{1} << 36;

// The keys from the first to the last at which the bool `seen` holds, along `axis`. The results are
// as `seen` is, less that axis.
std::pair<ops::Value, ops::Value> SearchKeys(ops::Value seen, int axis);

}  // namespace subjit::transforms

#endif  // SUBJIT_COMPILER_TRANSFORMS_KEY_RANGES_H_
