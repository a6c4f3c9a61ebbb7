#include "compiler/ops/onnx/microsoft.h"

#include "compiler/ops/attention.h"
#include "compiler/ops/checks.h"
#include "graph/attributes.h"

namespace subjit::ops {

absl::Status RefuseFlag(const GraphNode& node, const char* name) {
  const auto* value = FindAttribute<int64_t>(node, name);
  if (value == nullptr || *value == 0) return absl::OkStatus();
  return Unimplemented(node.op_type, "'s attribute ", name, " is not supported");
}

absl::Status RefuseInput(const GraphNode& node, int position, const char* name) {
  if (position >= std::ssize(node.inputs) || node.inputs[position] == kNoValue) {
    return absl::OkStatus();
  }
  return Unimplemented(node.op_type, "'s input ", name, " is not supported");
}

Value InputLikeFirst(OpContext& op, int position, const char* name) {
  if (!op.HasInput(position)) return op.Invalid(name, " is missing");
  CheckDType(op.Input(position), name, DTypeSet(op.Input(0).dtype()));
  return op.Input(position);
}

bool HasPair(OpContext& op, int position, const char* names) {
  if (op.HasInput(position) != op.HasInput(position + 1)) op.Invalid(names, " come together");
  return op.HasInput(position);
}

std::optional<double> ReadScale(OpContext& op) {
  const double scale = op.Float("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

std::optional<Value> ReadAttentionBias(OpContext& op, int position, Value q, Dim keys) {
  if (!op.HasInput(position)) return std::nullopt;
  const Value bias = InputLikeFirst(op, position, "attention_bias");
  CheckDims(bias, "attention_bias",
            {bias.dim(0) == 1 ? 1 : q.dim(0), bias.dim(1) == 1 ? 1 : q.dim(1), q.dim(2), keys});
  return Widen(bias);
}

Value WriteRows(Value cache, Value x, Value positions) {
  const int last = x.rank() - 1;
  return Scatter(cache, x,
                 IndicesAlong(last - 1, Broadcast(positions, x.dims(), {last - 3, last - 1})));
}

Value RotateByCaches(OpContext& op, int position, Value x, Value positions, bool interleaved) {
  const Value cos = InputLikeFirst(op, position, "cos_cache");
  const Value sin = InputLikeFirst(op, position + 1, "sin_cache");
  if (!CheckRank(cos, "cos_cache", 2) || !CheckDims(sin, "sin_cache", cos.dims())) return x;
  if (cos.dim(1) * 2 > x.dim(3)) {
    return op.Invalid("cos_cache has shape ", Describe(cos.dims()), ", but a head of ",
                      x.dim(3).example(), " elements has only half as many pairs to rotate");
  }
  return Rotate(x, Take(cos, 0, positions), Take(sin, 0, positions), interleaved);
}

}  // namespace subjit::ops
