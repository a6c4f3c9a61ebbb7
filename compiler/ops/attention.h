// The formula that every attention op builds, in the form that the compiler runs as one kernel.
//
// Tensors are [batch, heads, sequence, size]. Query heads that share a key head get an axis of
// their own, so keys and values are never repeated: scores are [batch, key heads, query heads per
// key head, queries, keys].

#ifndef SUBJIT_COMPILER_OPS_ATTENTION_H_
#define SUBJIT_COMPILER_OPS_ATTENTION_H_

#include <cstdint>
#include <limits>
#include <optional>

#include "compiler/builder/value.h"

namespace subjit::ops {

// A hidden key's score.
inline constexpr double kMasked = -std::numeric_limits<double>::infinity();

// The op checks the shapes, since it knows their names.
struct AttentionOptions {
  std::optional<double> scale;  // By default, 1 / sqrt(size).
  double softcap = 0;           // Used if it is positive.

  // It broadcasts to [batch, heads, queries, keys]. A float is added to the scores, and false or
  // minus infinity hides a key whatever its score was.
  std::optional<Value> mask;

  std::optional<Value> lengths;  // int64[batch]: how many keys each sequence has.

  // A query sees the keys from `before` its position to `after` it, so causal means after = 0.
  std::optional<int64_t> before;
  std::optional<int64_t> after;
  std::optional<Value> positions;  // int64[batch or 1, queries]. By default 0, 1, 2, ...

  std::optional<Value> sink;  // [heads]: the score of one more key, whose value is zero.
  bool softmax_in_double = false;
};

// All but the output have the shape of the scores, or broadcast to it, and no 16-bit dtype. An op
// that gives one of them out stores it.
struct Attended {
  Value output;  // [batch, heads, queries, value size], in the dtype of q.
  Value scaled;  // The scores, step by step.
  Value capped;
  Value biased;
  Value visible;  // What the lengths and the window leave.
  Value masked;
  Value weights;
};

// Requires that k has the dtype of q. A query that sees no key gives zeros.
Attended Attend(Value q, Value k, Value v, const AttentionOptions& options);

// 1 / sqrt(size), in the dtype of `x`.
Value DefaultScale(Value x, Dim size);

// [batch, sequence, heads * size] -> [batch, heads, sequence, size], and back.
Value SplitHeads(Value x, const char* name, Dim heads);
Value JoinHeads(Value x);

// Scores as [batch, heads, queries, keys].
Value JoinGroups(Value scores);

// Whether `past` differs from `x` in nothing but its length. If not, it records an error.
bool CheckPast(Value past, const char* name, Value x);

// Half of the attribute rotary_embedding_dim, for which 0 means a whole head of `x`.
Dim RotatedPairs(Value x, int64_t rotary_embedding_dim);

// Rotary embedding: turns the first 2 * pairs elements of each head, in pairs that are neighbours
// or else `pairs` apart. `cos` and `sin` are [batch or 1, sequence, pairs].
Value Rotate(Value x, Value cos, Value sin, bool interleaved);

}  // namespace subjit::ops

#endif  // SUBJIT_COMPILER_OPS_ATTENTION_H_
