// Pooling: a reduction over a view of the padded image's windows.

#include <algorithm>
#include <cstdint>
#include <limits>

#include "compiler/ops/checks.h"
#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/onnx/sliding_window.h"
#include "compiler/ops/op_context.h"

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
    after.push_back(PositivePart(overhang));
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
  // The maximum of a large window is that of its columns' maxima, which neighbours share.
  const auto is_dense = [](const SlidingAxis& axis) { return axis.stride == 1 && axis.taps >= 5; };
  if (combine != Fn::kMax || !std::ranges::all_of(axes, is_dense))
    return Reduce(combine, Windows(x, axes, identity), TapAxes(axes));
  for (size_t i = 0; i < axes.size(); ++i) {
    const SlidingAxis& axis = axes[i];
    x = PadAxis(x, 2 + i, axis.before, PositivePart(axis.reach() - axis.before - x.dim(2 + i)),
                identity);
    x = Reduce(combine, Window(x, 2 + i, axis.windows, axis.taps, 1, axis.dilation), {x.rank()});
  }
  return x;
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
// Among NaNs it is the last, as in PyTorch.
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
  // A NaN's position is complemented, which puts it before the others and reverses the order.
  const Value places = Windows(positions, axes, kNowhere);
  Value ranks = Select(Equal(windows, wanted), places, kNowhere);
  if (IsFloat(x.dtype())) ranks = Select(IsNan(windows), Not(places), ranks);
  const Value least = Reduce(Fn::kMin, ranks, TapAxes(axes));
  const Value chosen = Max(least, Not(least));

  Value in_plane = chosen;
  if (column_major) {
    in_plane = builder.Integer(0);
    for (size_t i = axes.size(); i-- > 0;)
      in_plane = in_plane * image[i] + chosen / strides[i] % image[i];
  }
  const Value plane = builder.Positions(x.dim(0), 0, x.rank()) * x.dim(1) +
                      builder.Positions(x.dim(1), 1, x.rank());
  return Select(Equal(chosen, kNowhere), -1, plane * Product(image) + in_plane);
}

Value BuildMaxPool(OpContext& op) {
  const Value x = op.Input(0);
  const SlidingAxes axes = PoolAxes(op);
  if (!op.ok()) return x;
  const Value maxima = Pool(Fn::kMax, x, axes);
  if (op.HasOutput(1)) op.SetOutput(1, MaxPoolIndices(x, maxima, axes, op.Flag("storage_order")));
  if (!op.is_differentiated() || !IsFloat(x.dtype())) return maxima;

  // The gradient goes to the one element that the index names, and not to all that tie.
  const Value chosen = MaxPoolIndices(x, maxima, axes, /*column_major=*/false);
  const Dims strides = DenseStrides(x.dims());
  const int rank = 2 + 2 * static_cast<int>(axes.size());
  const auto along = [&](Dim extent, int axis) {
    return op.builder().Positions(extent, axis, rank);
  };
  Value places = along(x.dim(0), 0) * strides[0] + along(x.dim(1), 1) * strides[1];
  for (int i = 0; const SlidingAxis& axis : axes) {
    places = places + (along(axis.windows, 2 + i) * axis.stride - axis.before +
                       along(axis.taps, x.rank() + i) * axis.dilation) *
                          strides[2 + i];
    ++i;
  }
  const Value windows = Windows(x, axes, 0);
  const Value is_chosen = Equal(places, Broadcast(chosen, windows.dims(), AxisRange(0, x.rank())));
  return Select(chosen < 0, ir::Identity(Fn::kMax, x.dtype()).GetDouble(0),
                Sum(Select(is_chosen, windows, 0), TapAxes(axes)));
}

// The p-norm of the first input's elements, which `sum` adds up.
template <typename Summation>
Value Norm(OpContext& op, Summation sum) {
  const Value x = op.WideInput(0);
  const int64_t p = PositiveInt(op, "p", 2);
  if (p == 1) return op.Narrow(sum(Abs(x)));
  if (p == 2) return op.Narrow(RootOfSquares(sum(x * x)));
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

// The indices are flat positions in the output, whose shape is given or else implied by the window.
Value BuildMaxUnpool(OpContext& op) {
  const Value x = op.Input(0);
  SlidingAxes axes = ReadSlidingAxes(op, KernelShape(op, x));
  if (!CheckDims(op.Input(1), "I", x.dims())) return x;
  Dims dims = x.dims();
  if (op.HasInput(2)) {
    dims = op.KnownDims(2);
    if (dims.size() != x.rank() || std::ranges::min(dims) < 0) {
      return op.Invalid("output_shape is ", Describe(dims), "; expected ", x.rank(), " extents");
    }
  } else {
    for (size_t i = 0; i < axes.size(); ++i) {
      axes[i].windows = x.dim(2 + i);
      dims[2 + i] = axes[i].reach() - axes[i].before - axes[i].after;
      if (dims[2 + i] < 0) return op.Invalid("pads leave nothing of spatial axis ", i);
    }
  }
  const Value zeros = op.builder().Full(x.dtype(), {Product(dims)}, 0);
  return Reshape(Scatter(zeros, x, {op.Input(1)}), dims);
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
