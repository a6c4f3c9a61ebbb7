// What the attention ops of the domain com.microsoft have in common. Where ONNX Runtime's schemas
// are silent, they do what its CPU kernels do.

#ifndef SUBJIT_COMPILER_OPS_ONNX_MICROSOFT_H_
#define SUBJIT_COMPILER_OPS_ONNX_MICROSOFT_H_

#include <optional>

#include "compiler/ops/op_context.h"

namespace subjit::ops {

// Each is [batch, heads, sequence, size].
struct Projections {
  Value q;
  Value k;
  Value v;
};

// For OpTraits::check_support: refuses an attribute that is not 0, or an input that is there.
absl::Status RefuseFlag(const GraphNode& node, const char* name);
absl::Status RefuseInput(const GraphNode& node, int position, const char* name);

// An input that must have the first one's dtype.
Value InputLikeFirst(OpContext& op, int position, const char* name);

// Whether the node has the input at `position`, which it may have only together with the next.
bool HasPair(OpContext& op, int position, const char* names);

// The attribute, in which 0 means the default.
std::optional<double> ReadScale(OpContext& op);

// attention_bias, if it is there, as float32 or wider.
std::optional<Value> ReadAttentionBias(OpContext& op, int position, Value q, Dim keys);

// A copy of `cache` with the rows of `x` at `positions`, which are [batch or 1, sequence]. It is
// the cache's own memory if the caller donates that.
Value WriteRows(Value cache, Value x, Value positions);

// `x` rotated for `positions`, by cos_cache at `position` and sin_cache after it.
Value RotateByCaches(OpContext& op, int position, Value x, Value positions, bool interleaved);

}  // namespace subjit::ops

#endif  // SUBJIT_COMPILER_OPS_ONNX_MICROSOFT_H_
