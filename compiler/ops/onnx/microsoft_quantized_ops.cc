// The 8-bit ops of com.microsoft that ONNX Runtime's quantizers and optimizers write.

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/ops/checks.h"
#include "compiler/ops/onnx/coded.h"
#include "compiler/ops/onnx/delegate.h"
#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/onnx/quantized.h"

namespace subjit::ops {
namespace {

// The input at `position`, which a scale and perhaps a zero point follow.
Value Dequantized(OpContext& op, int position) {
  CheckDType(op.Input(position), "a quantized input", kBytes);
  return Delegate(
      op, "DequantizeLinear",
      {op.Input(position), op.ScalarInput(position + 1),
       op.HasInput(position + 2) ? std::optional(op.ScalarInput(position + 2)) : std::nullopt});
}

// By the scale at `position` and the zero point after it, or else to the first input's dtype.
Value Quantized(OpContext& op, Value y, int position) {
  const Value zero = op.HasInput(position + 1) ? op.ScalarInput(position + 1)
                                               : op.builder().Scalar(op.Input(0).dtype(), 0);
  return Delegate(op, "QuantizeLinear", {y, op.ScalarInput(position), zero});
}

// Runs `build` on a channels-first image.
template <typename Build>
Value OnImage(Value x, bool is_channels_last, Build build) {
  if (!is_channels_last || x.rank() < 3) return build(x);
  const Value y = build(MoveAxis(x, x.rank() - 1, 1));
  return y.builder().ok() ? MoveAxis(y, 1, y.rank() - 1) : y;
}

// "QLinearAdd" is "Add" between dequantizing and quantizing.
std::string_view PlainType(const OpContext& op) {
  return std::string_view(op.node().op_type).substr(std::string_view("QLinear").size());
}

Value BuildQLinearUnary(OpContext& op) {
  const auto build = [&](Value x) { return DelegateAlike(op, PlainType(op), {x}); };
  return Quantized(op, OnImage(Dequantized(op, 0), op.Flag("channels_last"), build), 3);
}

Value BuildQLinearBinary(OpContext& op) {
  return Quantized(op, Delegate(op, PlainType(op), {Dequantized(op, 0), Dequantized(op, 3)}), 6);
}

Value BuildQLinearReduceMean(OpContext& op) {
  const Value x = Dequantized(op, 0);
  const ir::Axes axes = op.Axes(ToDims(op.Ints("axes")), x.rank());
  const ir::Axes all = AxisRange(0, x.rank());
  return Quantized(op, Mean(x, axes.empty() ? all : axes, op.Flag("keepdims", true)), 3);
}

// Before opset 13 the axes from `axis` on were taken together.
Value BuildQLinearSoftmax(OpContext& op) {
  const Value x = Dequantized(op, 0);
  const int axis = op.Axis(op.Int("axis", -1), x.rank());
  return Quantized(op, Softmax(x, AxisRange(axis, op.Int("opset") < 13 ? x.rank() : axis + 1)), 3);
}

Value BuildQLinearWhere(OpContext& op) {
  return Quantized(op, Select(op.Input(0), Dequantized(op, 1), Dequantized(op, 4)), 7);
}

Value BuildQLinearConcat(OpContext& op) {
  if (op.input_count() % 3 != 2)
    return op.Invalid("each tensor must come with its scale and zero point");
  OptionalValues pieces;
  for (int position = 2; position < op.input_count(); position += 3)
    pieces.emplace_back(Quantized(op, Dequantized(op, position), 0));
  return DelegateAlike(op, "Concat", pieces);
}

OptionalValues AllInputs(OpContext& op) {
  OptionalValues inputs;
  for (int i = 0; i < op.input_count(); ++i) inputs.push_back(op.OptionalInput(i));
  return inputs;
}

Value BuildAsOnnx(OpContext& op) { return DelegateAlike(op, op.node().op_type, AllInputs(op)); }

Value BuildQLinearConv(OpContext& op) {
  return OnImage(op.Input(0), op.Flag("channels_last"), [&](Value x) {
    OptionalValues inputs = AllInputs(op);
    inputs[0] = x;
    return DelegateAlike(op, "QLinearConv", inputs);
  });
}

Value BuildNhwcMaxPool(OpContext& op) {
  return OnImage(op.Input(0), true, [&](Value x) { return DelegateAlike(op, "MaxPool", {x}); });
}

Value BuildQGemm(OpContext& op) {
  const auto matrix = [&](int position, const char* name, const char* transposes) {
    const Value x = op.Input(position);
    return CheckRank(x, name, 2) && op.Flag(transposes) ? Transpose(x, {1, 0}) : x;
  };
  Value sums = Delegate(
      op, "MatMulInteger",
      {matrix(0, "A", "transA"), matrix(3, "B", "transB"), op.ScalarInput(2), op.Input(5)});
  if (op.HasInput(6) && CheckBroadcasts(op.Input(6), "C", sums.dims())) sums = sums + op.Input(6);
  const Value scale = op.ScalarInput(1) * OfColumns(op.Input(4), "b_scale", sums);
  const Value y = Cast(sums, DType::kFloat32);
  if (!op.HasInput(7)) return y * (scale * op.Float("alpha", 1));
  const Value zero = op.ScalarInput(8);
  CheckDType(zero, "y_zero_point", kBytes);
  return Quantize(y * (scale * op.Float("alpha", 1) / op.ScalarInput(7)), zero);
}

Value BuildMatMulIntegerToFloat(OpContext& op) {
  return ScaledProduct(op, {op.Input(0), op.Input(2), op.OptionalInput(4)},
                       {op.Input(1), op.Input(3), op.OptionalInput(5)}, op.OptionalInput(6));
}

Value BuildDynamicQuantizeMatMul(OpContext& op) {
  const std::vector<Value> a = DelegateForAll(op, "DynamicQuantizeLinear", 3, {op.Input(0)}, {});
  return ScaledProduct(op, {a[0], a[1], a[2]}, {op.Input(1), op.Input(2), op.OptionalInput(3)},
                       op.OptionalInput(4));
}

// ONNX Runtime also rounds the input and each hidden state to 8 bits, which this leaves out.
Value BuildDynamicQuantizeLstm(OpContext& op) {
  OptionalValues inputs = AllInputs(op);
  inputs.resize(8);
  for (int position = 1; position <= 2; ++position) {
    const Value bytes = op.Input(position);
    if (!CheckRank(bytes, "a weight", 3) || !CheckDType(bytes, "a weight", kBytes)) return bytes;
    const auto spread = [&](int at, const char* name) {
      const Value x = op.Input(at);
      CheckDims(x, name, x.rank() == 1 ? Dims{bytes.dim(0)} : Dims{bytes.dim(0), bytes.dim(2)});
      return Cast(Reshape(x, {x.dim(0), 1, x.dim(1)}), DType::kFloat32);
    };
    const Value weight = (Cast(bytes, DType::kFloat32) - spread(7 + 2 * position, "a zero point")) *
                         spread(6 + 2 * position, "a scale");
    inputs[position] = Transpose(weight, {0, 2, 1});
  }
  const std::vector<Value> outputs = DelegateForAll(op, "LSTM", 3, inputs, op.node().attributes);
  op.SetOutput(1, outputs[1]);
  op.SetOutput(2, outputs[2]);
  return outputs[0];
}

constexpr Interval kFirst = {1, 1};
constexpr DTypeSet kFloat32(DType::kFloat32);

constexpr OpInfo kOps[] = {
    {"com.microsoft.DequantizeLinear",
     kFirst,
     {2, 3},
     kIntegers | kCodedIntegers,
     BuildAsOnnx,
     {.often_zero = Inputs(2)}},
    {"com.microsoft.DynamicQuantizeLSTM",
     kFirst,
     {3, 12},
     kFloat32,
     BuildDynamicQuantizeLstm,
     {.max_outputs = 3, .has_loop = true}},
    {"com.microsoft.DynamicQuantizeMatMul",
     kFirst,
     {3, 5},
     kFloat32,
     BuildDynamicQuantizeMatMul,
     {.often_zero = Inputs(3)}},
    {"com.microsoft.MatMulIntegerToFloat",
     kFirst,
     {4, 7},
     kBytes,
     BuildMatMulIntegerToFloat,
     {.often_zero = Inputs(5)}},
    {"com.microsoft.NhwcMaxPool", kFirst, {1, 1}, kBytes, BuildNhwcMaxPool},
    {"com.microsoft.QGemm", kFirst, {6, 9}, kBytes, BuildQGemm, {.often_zero = Inputs(5)}},
    {"com.microsoft.QLinearAdd", kFirst, {2, 8}, kBytes, BuildQLinearBinary},
    {"com.microsoft.QLinearAveragePool", kFirst, {2, 5}, kBytes, BuildQLinearUnary},
    {"com.microsoft.QLinearConcat", kFirst, {5, kAnyNumber}, kFloat32, BuildQLinearConcat},
    {"com.microsoft.QLinearConv",
     kFirst,
     {8, 9},
     kBytes,
     BuildQLinearConv,
     {.often_zero = Inputs(5)}},
    {"com.microsoft.QLinearGlobalAveragePool", kFirst, {5, 5}, kBytes, BuildQLinearUnary},
    {"com.microsoft.QLinearLeakyRelu", kFirst, {2, 5}, kBytes, BuildQLinearUnary},
    {"com.microsoft.QLinearMul", kFirst, {2, 8}, kBytes, BuildQLinearBinary},
    {"com.microsoft.QLinearReduceMean", kFirst, {2, 5}, kBytes, BuildQLinearReduceMean},
    {"com.microsoft.QLinearSigmoid", kFirst, {2, 5}, kBytes, BuildQLinearUnary},
    {"com.microsoft.QLinearSoftmax", kFirst, {2, 5}, kBytes, BuildQLinearSoftmax},
    {"com.microsoft.QLinearWhere", kFirst, {9, 9}, kBools, BuildQLinearWhere},
    {"com.microsoft.QuantizeLinear", kFirst, {2, 3}, kFloats, BuildAsOnnx},
};

}  // namespace

std::span<const OpInfo> MicrosoftQuantizedOps() { return kOps; }

}  // namespace subjit::ops
