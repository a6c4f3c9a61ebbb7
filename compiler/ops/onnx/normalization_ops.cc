// Ops that normalize rows: softmax and its kin, and layer and RMS normalization.

#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/op_context.h"

namespace subjit::ops {
namespace {

// Before opset 13 the axes from `axis` on were taken together.
ir::Axes SoftmaxAxes(OpContext& op) {
  const int rank = op.Input(0).rank();
  const bool is_flattened = op.opset() < 13;
  const int axis = op.Axis(op.Int("axis", is_flattened ? 1 : -1), rank);
  return AxisRange(axis, is_flattened && op.ok() ? rank : axis + 1);
}

Value BuildSoftmax(OpContext& op) { return Softmax(op.Input(0), SoftmaxAxes(op)); }

Value BuildLogSoftmax(OpContext& op) { return LogSoftmax(op.Input(0), SoftmaxAxes(op)); }

Value BuildHardmax(OpContext& op) {
  const Value x = op.Input(0);
  const ir::Axes axes = SoftmaxAxes(op);
  if (!op.ok() || x.size() == 0) return x;
  const std::span<const Dim> dims = x.dims();
  const int axis = axes.front();
  const Value rows =
      Reshape(x, {Product(dims.first(axis)), Product(dims.subspan(axis, axes.size())),
                  Product(dims.subspan(axis + axes.size()))});
  const Value is_first_largest =
      Equal(op.builder().Positions(rows.dim(1), 1, 3), ArgReduce(Fn::kMax, rows, 1, kKeepDims));
  return Reshape(op.Narrow(is_first_largest), x.dims());
}

ir::Axes NormalizedAxes(OpContext& op) {
  const int rank = op.Input(0).rank();
  return AxisRange(op.Axis(op.Int("axis", -1), rank), rank);
}

// The input, in its stash type or a more precise one.
Value Stashed(OpContext& op) {
  const DType stash = op.DTypeAttribute("stash_type", DType::kFloat32);
  return stash == DType::kFloat64 ? Cast(op.Input(0), stash) : op.WideInput(0);
}

Value ReciprocalRms(OpContext& op, Value x, const ir::Axes& axes) {
  return 1 / Sqrt(Mean(x * x, axes, kKeepDims) + op.Float("epsilon", 1e-5));
}

// A scale or bias, which must not add to the shape of `x`.
Value InputLike(OpContext& op, int position, Value x) {
  return Broadcast(Cast(op.Input(position), x.dtype()), x.dims());
}

Value BuildLayerNormalization(OpContext& op) {
  const Value x = Stashed(op);
  const ir::Axes axes = NormalizedAxes(op);
  const Value mean = Mean(x, axes, kKeepDims);
  const Value centered = x - mean;
  const Value scale = ReciprocalRms(op, centered, axes);
  const DType stash = op.DTypeAttribute("stash_type", DType::kFloat32);
  op.SetOutput(1, Cast(mean, stash));
  op.SetOutput(2, Cast(scale, stash));
  const Value y = centered * scale;
  const Value gain = InputLike(op, 1, x);
  return op.Narrow(op.HasInput(2) ? MulAdd(y, gain, InputLike(op, 2, x)) : y * gain);
}

Value BuildRmsNormalization(OpContext& op) {
  const Value x = Stashed(op);
  const Value scale = ReciprocalRms(op, x, NormalizedAxes(op));
  op.SetOutput(1, scale);
  return Cast(x * scale * InputLike(op, 1, x), op.Input(1).dtype());
}

constexpr OpInfo kOps[] = {
    {"Hardmax", Since(1), {1, 1}, kFloats, BuildHardmax},
    // ONNX Runtime has these two in ONNX's own domain: this one before opset 17 too.
    {"LayerNormalization", Since(1), {2, 3}, kFloats, BuildLayerNormalization, {.max_outputs = 3}},
    {"SimplifiedLayerNormalization",
     Since(1),
     {2, 2},
     kFloats,
     BuildRmsNormalization,
     {.max_outputs = 2}},
    {"LogSoftmax", Since(1), {1, 1}, kFloats, BuildLogSoftmax},
    {"RMSNormalization", Since(23), {2, 2}, kFloats, BuildRmsNormalization},
    {"Softmax", Since(1), {1, 1}, kFloats, BuildSoftmax},
};

}  // namespace

std::span<const OpInfo> NormalizationOps() { return kOps; }

}  // namespace subjit::ops
