// Pooling: a reduction over a view of the padded image's windows.

#include <cstdint>
#include <limits>

#include "compiler/ops/checks.h"
#include "compiler/ops/op_context.h"
#include "compiler/ops/op_families.h"
#include "compiler/ops/sliding_window.h"

namespace subjit::ops {
namespace {

SlidingAxes PoolAxes(OpContext& op) {
  const Value x = op.Input(0);
  return FitSlidingAxes(op, SpatialDims(x), KernelShape(op, x), op.Flag("ceil_mode"));
}

// [N, C, spatial...] -> [N, C, windows..., taps...]
Value Windows(Value x, const SlidingAxes& axes, Operand fill) {
  Dims before = {0, 0};
  Dims after = {0, 0};
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim overhang = axes[i].reach() - axes[i].before - x.dim(2 + i);
    before.push_back(axes[i].before);
    after.push_back(overhang > 0 ? overhang : 0);
  }
  x = Pad(x, before, after, fill);
  for (size_t i = 0; i < axes.size(); ++i) {
    x = Window(x, 2 + i, axes[i].windows, axes[i].taps, axes[i].stride, axes[i].dilation);
  }
  return x;
}

ir::Axes TapAxes(const SlidingAxes& axes) {
  return AxisRange(2 + axes.size(), 2 + 2 * axes.size());
}

Value Pool(Fn combine, Value x, const SlidingAxes& axes) {
  const Value identity = x.builder().Constant(ir::Identity(combine, x.dtype()));
  return Reduce(combine, Windows(x, axes, identity), TapAxes(axes));
}

// How many taps of each window count towards its average. What ceil_mode adds never does.
Value CountTaps(Value x, const SlidingAxes& axes, bool include_padding) {
  ir::Builder& builder = x.builder();
  Value count = builder.Integer(1);
  for (size_t i = 0; i < axes.size(); ++i) {
    const SlidingAxis& axis = axes[i];
    const Dim begin = include_padding ? 0 : axis.before;
    const Dim end = axis.before + x.dim(2 + i) + (include_padding ? axis.after : 0);
    if (begin == 0 && axis.reach() <= end) {
      count = count * axis.taps;
      continue;
    }
    const Value start = builder.Positions(axis.windows, 2 + i, x.rank()) * axis.stride;
    const auto taps_before = [&](Dim limit) {
      return Clamp((limit + (axis.dilation - 1) - start) / axis.dilation, 0, axis.taps);
    };
    count = count * Max(taps_before(end) - taps_before(begin), 1);
  }
  return Cast(count, x.dtype());
}

Value BuildAveragePool(OpContext& op) {
  const Value x = op.WideInput(0);
  const SlidingAxes axes = PoolAxes(op);
  if (!op.ok()) return x;
  return op.Narrow(Pool(Fn::kAdd, x, axes) / CountTaps(x, axes, op.Flag("count_include_pad")));
}

// The flat position in `x` of each window's first maximum, or -1 for a window of padding alone.
Value MaxPoolIndices(Value x, Value maxima, const SlidingAxes& axes, bool column_major) {
  constexpr int64_t kNowhere = std::numeric_limits<int64_t>::max();
  ir::Builder& builder = x.builder();
  const Dims image = SpatialDims(x);
  const Dims strides = DenseStrides(image);
  Value positions = builder.Integer(0);
  for (size_t i = 0; i < axes.size(); ++i) {
    positions = positions + builder.Positions(image[i], 2 + i, x.rank()) * strides[i];
  }
  const Value windows = Windows(x, axes, 0);
  const Value wanted = Broadcast(maxima, windows.dims(), AxisRange(0, x.rank()));
  const Value is_maximum = Equal(windows, wanted) | IsNan(windows);
  const Value first = Reduce(
      Fn::kMin, Select(is_maximum, Windows(positions, axes, kNowhere), kNowhere), TapAxes(axes));

  Value in_plane = first;
  if (column_major) {
    in_plane = builder.Integer(0);
    for (size_t i = axes.size(); i-- > 0;)
      in_plane = in_plane * image[i] + first / strides[i] % image[i];
  }
  const Value plane = builder.Positions(x.dim(0), 0, x.rank()) * x.dim(1) +
                      builder.Positions(x.dim(1), 1, x.rank());
  return Select(Equal(first, kNowhere), -1, plane * Product(image) + in_plane);
}

Value BuildMaxPool(OpContext& op) {
  const Value x = op.Input(0);
  const SlidingAxes axes = PoolAxes(op);
  if (!op.ok()) return x;
  const Value maxima = Pool(Fn::kMax, x, axes);
  if (op.HasOutput(1)) op.SetOutput(1, MaxPoolIndices(x, maxima, axes, op.Flag("storage_order")));
  return maxima;
}

// The p-norm of the first input's elements, which `sum` adds up.
template <typename Summation>
Value Norm(OpContext& op, Summation sum) {
  const Value x = op.WideInput(0);
  const int64_t p = PositiveInt(op, "p", 2);
  if (p == 1) return op.Narrow(sum(Abs(x)));
  if (p == 2) return op.Narrow(Sqrt(sum(x * x)));
  return op.Narrow(Pow(sum(Pow(Abs(x), p)), 1 / static_cast<double>(p)));
}

Value BuildLpPool(OpContext& op) {
  const SlidingAxes axes = PoolAxes(op);
  if (!op.ok()) return op.Input(0);
  return Norm(op, [&](Value powers) { return Pool(Fn::kAdd, powers, axes); });
}

ir::Axes GlobalAxes(OpContext& op) {
  const Value x = op.Input(0);
  return CheckRank(x, "X", 2, ir::kMaxRank) ? AxisRange(2, x.rank()) : ir::Axes();
}

Value BuildGlobalAveragePool(OpContext& op) {
  return op.Narrow(Mean(op.WideInput(0), GlobalAxes(op), kKeepDims));
}

Value BuildGlobalMaxPool(OpContext& op) {
  return Reduce(Fn::kMax, op.Input(0), GlobalAxes(op), kKeepDims);
}

Value BuildGlobalLpPool(OpContext& op) {
  return Norm(op, [&](Value powers) { return Sum(powers, GlobalAxes(op), kKeepDims); });
}

// As in ONNX's own tests, indices refer to the shape that the attributes imply, and output_shape
// only adds zeros at the far ends.
Value BuildMaxUnpool(OpContext& op) {
  const Value x = op.Input(0);
  SlidingAxes axes = ReadSlidingAxes(op, KernelShape(op, x));
  if (!CheckDims(op.Input(1), "I", x.dims())) return x;
  Dims dims = x.dims();
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].windows = x.dim(2 + i);
    dims[2 + i] = axes[i].reach() - axes[i].before - axes[i].after;
    if (dims[2 + i] < 0) return op.Invalid("pads leave nothing of spatial axis ", i);
  }
  const Value zeros = op.builder().Full(x.dtype(), {Product(dims)}, 0);
  const Value y = Reshape(Scatter(zeros, x, {op.Input(1)}), dims);
  if (!op.HasInput(2)) return y;

  const Dims wanted = op.KnownDims(2);
  Dims after;
  for (size_t i = 0; i < dims.size(); ++i) {
    if (wanted.size() != dims.size() || wanted[i] < dims[i]) {
      return op.Invalid("output_shape is ", Describe(wanted), "; expected at least ",
                        Describe(dims));
    }
    after.push_back(wanted[i] - dims[i]);
  }
  return Pad(y, Dims(dims.size(), 0), after, 0);
}

constexpr DTypeSet kMaxPoolTypes = kFloats | DTypeSet(DType::kInt8, DType::kUInt8);

constexpr OpInfo kOps[] = {
    {"AveragePool", Since(1), {1, 1}, kFloats, BuildAveragePool},
    {"GlobalAveragePool", Since(1), {1, 1}, kFloats, BuildGlobalAveragePool},
    {"GlobalLpPool", Since(2), {1, 1}, kFloats, BuildGlobalLpPool},
    {"GlobalMaxPool", Since(1), {1, 1}, kFloats, BuildGlobalMaxPool},
    {"LpPool", Since(2), {1, 1}, kFloats, BuildLpPool},
    {"MaxPool", Since(1), {1, 1}, kMaxPoolTypes, BuildMaxPool, {.max_outputs = 2}},
    {"MaxUnpool", Since(9), {2, 3}, kFloats, BuildMaxUnpool, {.known = Inputs(2)}},
};

}  // namespace

std::span<const OpInfo> PoolingOps() { return kOps; }

}  // namespace subjit::ops
