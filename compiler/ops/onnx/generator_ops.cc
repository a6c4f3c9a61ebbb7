// Ops that make a tensor from attributes, shapes or positions.

#include <algorithm>
#include <cmath>
#include <vector>

#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/op_context.h"

namespace subjit::ops {
namespace {

Value BuildConstant(OpContext& op) {
  ir::Builder& builder = op.builder();
  if (op.Has("value")) return builder.Constant(op.TensorAttribute("value"));
  if (op.Has("value_int")) return builder.Integer(op.Int("value_int"));
  if (op.Has("value_float")) return builder.Scalar(DType::kFloat32, op.Float("value_float"));
  if (op.Has("value_ints")) {
    const std::vector<int64_t> values = op.Ints("value_ints");
    return builder.Constant(Tensor::OfInts(DType::kInt64, {std::ssize(values)}, values));
  }
  if (op.Has("value_floats")) {
    const std::vector<float> floats = op.Floats("value_floats");
    const std::vector<double> values(floats.begin(), floats.end());
    return builder.Constant(Tensor::OfDoubles(DType::kFloat32, {std::ssize(values)}, values));
  }
  return op.Unsupported("only dense, numeric constants are supported");
}

Value BuildConstantOfShape(OpContext& op) {
  const Dims dims = op.KnownDims(0);
  if (!op.Has("value")) return op.builder().Full(DType::kFloat32, dims, 0);
  return Broadcast(Reshape(op.builder().Constant(op.TensorAttribute("value")), {}), dims);
}

// For the last two axes of `x`: the column minus the row.
Value Diagonals(Value x) {
  return x.builder().Iota(x.dim(-1)) - x.builder().Positions(x.dim(-2), 0, 2);
}

Value BuildEyeLike(OpContext& op) {
  const Value x = op.Input(0);
  if (x.rank() != 2) return op.Invalid("the input must be a matrix, but is ", Describe(x));
  return Cast(Equal(Diagonals(x), op.Int("k", 0)), op.DTypeAttribute("dtype", x.dtype()));
}

Value BuildTrilu(OpContext& op) {
  const Value x = op.Input(0);
  if (x.rank() < 2) return op.Invalid("the input must have two or more axes, but is ", Describe(x));
  const Value k = op.HasInput(1) ? op.ScalarInput(1) : op.builder().Integer(0);
  return Select(op.Flag("upper", true) ? Diagonals(x) >= k : Diagonals(x) <= k, x, 0);
}

// The known scalar `value`, cut to an integer.
Dim Truncated(OpContext& op, Value value) {
  const std::optional<ir::Literal> literal = op.builder().Resolve(value);
  if (!literal) {
    op.Unsupported(
        "the size of the output must be known at compile time, but depends on tensor data");
    return 0;
  }
  return (*literal)[0];
}

Value BuildOneHot(OpContext& op) {
  const Value values = op.Input(2);
  const Dim depth = Truncated(op, op.ScalarInput(1));
  if (values.dims() != Dims{2}) {
    return op.Invalid("the values must be [off, on], but are ", Describe(values));
  }
  const int rank = op.Input(0).rank() + 1;
  const int axis = op.Axis(op.Int("axis", -1), rank);
  const Value indices = WrapIndices(Cast(op.Input(0), DType::kInt64), depth);
  return Select(Equal(Unsqueeze(indices, axis), op.builder().Positions(depth, axis, rank)),
                Slice(values, 0, 1, 1), Slice(values, 0, 0, 1));
}

// The scalar `value` as a size, if it is a whole float that is fixed or was cast from an integer
// without rounding. Unlike Truncated, this leaves the size free to vary.
std::optional<Dim> AsWhole(OpContext& op, Value value) {
  const int digits = value.dtype() == DType::kBFloat16 ? 8 : IsNarrowFloat(value.dtype()) ? 11 : 24;
  const int64_t most = int64_t{1} << digits;
  while (value.instruction().Is<ir::Reshape>()) value = value.operand(0);
  if (const auto* literal = value.instruction().As<ir::Literal>()) {
    const double number = literal->value.GetDouble(0);
    if (literal->varies(0) || number != std::trunc(number) || std::abs(number) > most) return {};
    return static_cast<int64_t>(number);
  }
  const auto* cast = value.instruction().As<ir::Elementwise>();
  if (cast == nullptr || cast->fn != Fn::kCast || !IsSigned(value.operand(0).dtype())) return {};
  const Dim size = Truncated(op, value.operand(0));
  return size >= -most && size <= most ? std::optional(size) : std::nullopt;
}

Value BuildRange(OpContext& op) {
  const Value start = op.ScalarInput(0);
  const Value delta = op.ScalarInput(2);
  if (op.KnownDoubles(2) == std::vector{0.0}) return op.Invalid("delta must not be 0");
  Dim count = 0;
  if (IsInteger(start.dtype())) {
    count = CeilDiv(op.KnownDim(1) - op.KnownDim(0), op.KnownDim(2));
  } else if (const std::optional<Dim> first = AsWhole(op, start),
             limit = AsWhole(op, op.ScalarInput(1)), step = AsWhole(op, delta);
             op.ok() && first && limit && step) {
    count = CeilDiv(*limit - *first, *step);
  } else {
    const auto exact = [](Value x) { return Cast(x, DType::kFloat64); };
    count = Truncated(op, Ceil((exact(op.ScalarInput(1)) - exact(start)) / exact(delta)));
  }
  const Value steps = Cast(op.builder().Iota(std::max<Dim>(count, 0)), ComputeType(start.dtype()));
  return op.Narrow(steps * Widen(delta) + Widen(start));
}

Value BuildShape(OpContext& op) {
  const Value x = op.Input(0);
  const auto clamp = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const int64_t start = clamp(op.Int("start", 0));
  const int64_t count = std::max<int64_t>(clamp(op.Int("end", x.rank())) - start, 0);
  return op.builder().Integers(absl::MakeSpan(x.dims()).subspan(start, count), {count});
}

// A value here is always a tensor, so only a missing input has no element.
Value BuildOptionalHasElement(OpContext& op) {
  return op.builder().Scalar(DType::kBool, op.HasInput(0) ? 1 : 0);
}

Value BuildSize(OpContext& op) { return op.builder().Integer(op.Input(0).size()); }

constexpr OpInfo kOps[] = {
    {"Constant", Since(1), {0, 0}, kAll, BuildConstant},
    {"ConstantOfShape", Since(9), {1, 1}, kIntegers, BuildConstantOfShape, {.known = Inputs(0)}},
    {"EyeLike", Since(9), {1, 1}, kAll, BuildEyeLike, {.shape_only = Inputs(0)}},
    {"OneHot", Since(9), {3, 3}, kNumbers, BuildOneHot, {.known = Inputs(1)}},
    {"OptionalHasElement",
     Since(18),
     {0, 1},
     kAll,
     BuildOptionalHasElement,
     {.shape_only = Inputs(0)}},
    {"Range", Since(11), {3, 3}, kNumbers, BuildRange, {.known = Inputs(0, 1, 2)}},
    {"Shape", Since(1), {1, 1}, kStorable, BuildShape, {.shape_only = Inputs(0)}},
    {"Size", Since(1), {1, 1}, kStorable, BuildSize, {.shape_only = Inputs(0)}},
    {"Trilu", Since(14), {1, 2}, kAll, BuildTrilu, {.better_known = Inputs(1)}},
};

}  // namespace

std::span<const OpInfo> GeneratorOps() { return kOps; }

}  // namespace subjit::ops
