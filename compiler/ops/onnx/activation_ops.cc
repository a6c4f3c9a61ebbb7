// Activation functions.

#include <limits>
#include <numbers>

#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/op_context.h"

namespace subjit::ops {
namespace {

// An op that applies `kFormula` to its input, with 16-bit floats computed in float32.
template <Value (*kFormula)(OpContext&, Value)>
Value Activation(OpContext& op) {
  return op.Narrow(kFormula(op, op.WideInput(0)));
}

// At 0, the gradient is that of the negative side, as in PyTorch.
Value IsNegative(OpContext& op, Value x) { return op.is_differentiated() ? x <= 0 : x < 0; }

Value Celu(OpContext& op, Value x) {
  const float alpha = op.Float("alpha", 1);
  return Select(x < 0, alpha * Expm1(x / alpha), x);
}

Value Elu(OpContext& op, Value x) {
  return Select(IsNegative(op, x), op.Float("alpha", 1) * Expm1(x), x);
}

Value Gelu(OpContext& op, Value x) {
  if (op.Choice("approximate", {"none", "tanh"}) == "none") {
    return 0.5 * x * (1 + Erf(x * (1 / std::numbers::sqrt2)));
  }
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * Sigmoid(x * MulAdd(x * x, kScale * 0.044715, kScale));
}

Value HardSigmoid(OpContext& op, Value x) {
  return Clamp(op.Float("alpha", 0.2) * x + op.Float("beta", 0.5), 0, 1);
}

Value HardSwish(OpContext& /*op*/, Value x) { return x * Clamp(x * (1.0 / 6) + 0.5, 0, 1); }

Value LeakyRelu(OpContext& op, Value x) {
  return Select(IsNegative(op, x), op.Float("alpha", 0.01) * x, x);
}

Value Softplus(OpContext& /*op*/, Value x) { return Max(x, 0) + Log1p(Exp(-Abs(x))); }

Value Mish(OpContext& op, Value x) { return x * Tanh(Softplus(op, x)); }

Value PRelu(OpContext& op, Value x) {
  Value slope = op.WideInput(1);
  // Before NumPy's broadcasting came in, a vector held a slope per channel.
  if (op.opset() < 7 && slope.rank() == 1 && x.rank() > 1) slope = Broadcast(slope, x.dims(), {1});
  return Select(IsNegative(op, x), x * Broadcast(slope, x.dims()), x);
}

Value Selu(OpContext& op, Value x) {
  const float alpha = op.Float("alpha", 1.67326319217681884765625);
  return op.Float("gamma", 1.05070102214813232421875) *
         Select(IsNegative(op, x), alpha * Expm1(x), x);
}

Value Shrink(OpContext& op, Value x) {
  if (!IsFloat(x.dtype())) x = Cast(x, DType::kFloat64);
  const float bias = op.Float("bias", 0);
  const float threshold = op.Float("lambd", 0.5);
  return Select(x < -threshold, x + bias, Select(x > threshold, x - bias, 0));
}

Value Softsign(OpContext& /*op*/, Value x) { return x / (1 + Abs(x)); }

Value Swish(OpContext& op, Value x) { return x * Sigmoid(op.Float("alpha", 1) * x); }

Value ThresholdedRelu(OpContext& op, Value x) { return Select(x > op.Float("alpha", 1), x, 0); }

Value BuildRelu(OpContext& op) {
  const Value x = op.Input(0);
  return op.is_differentiated() ? Select(x <= 0, 0, x) : Max(x, 0);
}

// At a bound, the gradient goes to `x`.
Value NoLess(OpContext& op, Value x, Operand low) {
  return op.is_differentiated() ? Select(x >= low, x, Max(x, low)) : Max(x, low);
}
Value NoMore(OpContext& op, Value x, Operand high) {
  return op.is_differentiated() ? Select(x <= high, x, Min(x, high)) : Min(x, high);
}

Value BuildClipByAttributes(OpContext& op) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  return NoMore(op, NoLess(op, op.Input(0), op.Float("min", -kLargest)), op.Float("max", kLargest));
}

Value BuildClip(OpContext& op) {
  Value x = op.Input(0);
  if (op.HasInput(1)) x = NoLess(op, x, op.ScalarInput(1));
  if (op.HasInput(2)) x = NoMore(op, x, op.ScalarInput(2));
  return x;
}

Value BuildDropout(OpContext& op) {
  const Value x = op.Input(0);
  const auto is_zero = [&](int position) { return op.KnownDoubles(position) == std::vector{0.0}; };
  if (op.HasInput(2) && !is_zero(2) && !(op.HasInput(1) && is_zero(1))) {
    return op.Unsupported("training mode needs a ratio of 0; export the model for inference");
  }
  op.SetOutput(1, op.builder().Full(op.opset() < 10 ? x.dtype() : DType::kBool, x.dims(), 1));
  return x;
}

constexpr OpInfo kOps[] = {
    {"Celu", Since(12), {1, 1}, kFloats, Activation<Celu>},
    {"Clip", {6, 10}, {1, 1}, kFloats, BuildClipByAttributes},
    {"Clip", Since(11), {1, 3}, kNumbers, BuildClip, {.better_known = Inputs(1, 2)}},
    {"Dropout", {6, 11}, {1, 1}, kFloats, BuildDropout, {.max_outputs = 2}},
    {"Dropout",
     Since(12),
     {1, 3},
     kFloats,
     BuildDropout,
     {.known = Inputs(1, 2), .max_outputs = 2}},
    {"Elu", Since(6), {1, 1}, kFloats, Activation<Elu>},
    {"Gelu", Since(20), {1, 1}, kFloats, Activation<Gelu>},
    {"HardSigmoid", Since(6), {1, 1}, kFloats, Activation<HardSigmoid>},
    {"HardSwish", Since(14), {1, 1}, kFloats, Activation<HardSwish>},
    {"LeakyRelu", Since(6), {1, 1}, kFloats, Activation<LeakyRelu>},
    {"Mish", Since(18), {1, 1}, kFloats, Activation<Mish>},
    {"PRelu", Since(6), {2, 2}, kNumbers, Activation<PRelu>},
    {"Relu", Since(6), {1, 1}, kNumbers, BuildRelu},
    {"Selu", Since(6), {1, 1}, kFloats, Activation<Selu>},
    {"Shrink", Since(9), {1, 1}, kNumbers, Activation<Shrink>},
    {"Softplus", Since(1), {1, 1}, kFloats, Activation<Softplus>},
    {"Softsign", Since(1), {1, 1}, kFloats, Activation<Softsign>},
    {"Swish", Since(24), {1, 1}, kFloats, Activation<Swish>},
    {"ThresholdedRelu", Since(10), {1, 1}, kFloats, Activation<ThresholdedRelu>},
};

}  // namespace

std::span<const OpInfo> ActivationOps() { return kOps; }

}  // namespace subjit::ops
