// Reductions, the positions of extremes, and running sums and products.

#include <algorithm>
#include <limits>
#include <optional>

#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/op_context.h"

namespace subjit::ops {
namespace {

// Each formula keeps the reduced axes.
using Formula = Value (*)(Value x, const ir::Axes& axes);

template <Formula kFormula, int kAxesInputSince = 18>
Value Reduction(OpContext& op) {
  const Value x = op.WideInput(0);
  ir::Axes axes =
      op.Axes(op.AttributeOrInput("axes", 1, kAxesInputSince).value_or(Dims()), x.rank());
  if (axes.empty() && !op.Flag("noop_with_empty_axes")) axes = AxisRange(0, x.rank());
  const Value result = op.Narrow(kFormula(x, axes));
  if (op.Flag("keepdims", true)) return result;
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) dims.push_back(x.dim(axis));
  }
  return Reshape(result, dims);
}

Value AsFloat(Value x) { return IsFloat(x.dtype()) ? x : Cast(x, DType::kFloat64); }

Value Total(Value x, const ir::Axes& axes) { return Sum(x, axes, kKeepDims); }
Value Average(Value x, const ir::Axes& axes) { return Mean(x, axes, kKeepDims); }
Value Prod(Value x, const ir::Axes& axes) { return Reduce(Fn::kMul, x, axes, kKeepDims); }
Value SumSquare(Value x, const ir::Axes& axes) { return Total(x * x, axes); }
Value L1(Value x, const ir::Axes& axes) { return Total(Abs(x), axes); }
Value L2(Value x, const ir::Axes& axes) { return RootOfSquares(SumSquare(AsFloat(x), axes)); }
Value LogSum(Value x, const ir::Axes& axes) { return Log(Total(AsFloat(x), axes)); }

Value Largest(Value x, const ir::Axes& axes) {
  return Reduce(x.dtype() == DType::kBool ? Fn::kOr : Fn::kMax, x, axes, kKeepDims);
}

Value Smallest(Value x, const ir::Axes& axes) {
  return Reduce(x.dtype() == DType::kBool ? Fn::kAnd : Fn::kMin, x, axes, kKeepDims);
}

Value LogSumExp(Value x, const ir::Axes& axes) {
  x = AsFloat(x);
  const Value largest = Largest(x, axes);
  // Shifting by an infinity would make NaN of it.
  const Value shift = Select(Abs(largest) < std::numeric_limits<double>::infinity(), largest, 0);
  return LogSum(Exp(x - shift), axes) + shift;
}

template <Fn kCombine>
Value ArgReduction(OpContext& op) {
  const Value x = op.Input(0);
  return ArgReduce(kCombine, x, op.Axis(op.Int("axis", 0), x.rank()), op.Flag("keepdims", true),
                   op.Flag("select_last_index"));
}

template <Fn kCombine>
Value Cumulative(OpContext& op) {
  Value x = op.WideInput(0);
  const int axis = op.Axis(op.KnownDim(1).value(), x.rank());
  const bool reverse = op.Flag("reverse");
  if (reverse) x = Reverse(x, axis);
  if (op.Flag("exclusive") && x.size() > 0) {
    x = PadAxis(x, axis, 1, -1, op.builder().Constant(ir::Identity(kCombine, x.dtype())));
  }
  x = Scan(kCombine, x, axis);
  return op.Narrow(reverse ? Reverse(x, axis) : x);
}

constexpr OpTraits kKnownAxes = {.known = Inputs(1)};

constexpr OpInfo kOps[] = {
    {"ArgMax", Since(1), {1, 1}, kNumbers, ArgReduction<Fn::kMax>},
    {"ArgMin", Since(1), {1, 1}, kNumbers, ArgReduction<Fn::kMin>},
    {"CumProd", Since(26), {2, 2}, kNumbers, Cumulative<Fn::kMul>, kKnownAxes},
    {"CumSum", Since(11), {2, 2}, kNumbers, Cumulative<Fn::kAdd>, kKnownAxes},
    {"ReduceL1", Since(1), {1, 2}, kNumbers, Reduction<L1>, kKnownAxes},
    {"ReduceL2", Since(1), {1, 2}, kNumbers, Reduction<L2>, kKnownAxes},
    {"ReduceLogSum", Since(1), {1, 2}, kNumbers, Reduction<LogSum>, kKnownAxes},
    {"ReduceLogSumExp", Since(1), {1, 2}, kNumbers, Reduction<LogSumExp>, kKnownAxes},
    {"ReduceMax", Since(1), {1, 2}, kAll, Reduction<Largest>, kKnownAxes},
    {"ReduceMean", Since(1), {1, 2}, kNumbers, Reduction<Average>, kKnownAxes},
    {"ReduceMin", Since(1), {1, 2}, kAll, Reduction<Smallest>, kKnownAxes},
    {"ReduceProd", Since(1), {1, 2}, kNumbers, Reduction<Prod>, kKnownAxes},
    {"ReduceSum", Since(1), {1, 2}, kNumbers, Reduction<Total, 13>, kKnownAxes},
    {"ReduceSumSquare", Since(1), {1, 2}, kNumbers, Reduction<SumSquare>, kKnownAxes},
};

}  // namespace

std::span<const OpInfo> ReductionOps() { return kOps; }

}  // namespace subjit::ops
