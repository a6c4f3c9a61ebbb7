// Convolutions and their relatives.

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/ops/checks.h"
#include "compiler/ops/onnx/convolve.h"
#include "compiler/ops/onnx/interpolation.h"
#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/onnx/sliding_window.h"
#include "compiler/ops/op_context.h"

namespace subjit::ops {
namespace {

Value BuildConv(OpContext& op) { return AddBias(op, 2, Convolve(op, op.Input(0), op.Input(1))); }

Value BuildConvTranspose(OpContext& op) {
  return AddBias(op, 2, ConvolveTransposed(op, op.Input(0), op.Input(1)));
}

// (dY, X, W) -> (dX, dW, dB), with Conv's attributes. ONNX itself has no gradient of a weight.
Value BuildConvGrad(OpContext& op) {
  const auto [of_x, of_weight] = ConvolveBackward(op, op.Input(1), op.Input(2), op.Input(0));
  if (!op.ok()) return of_x;
  ir::Axes summed = AxisRange(1, of_x.rank());
  summed[0] = 0;
  op.SetOutput(1, of_weight);
  op.SetOutput(2, op.Narrow(Sum(op.WideInput(0), summed)));
  return of_x;
}

Value BuildCausalConvWithState(OpContext& op) {
  const Value x = op.WideInput(0);
  const std::string_view activation = op.Choice("activation", {"none", "silu", "swish"});
  if (!CheckRank(x, "input", 3)) return x;
  const Dim taps = Max(op.Input(1).dim(2), 1);
  const Value weight = WideInputOrZeros(op, 1, "weight", {x.dim(1), 1, taps});
  const Value past = WideInputOrZeros(op, 3, "past_state", {x.dim(0), x.dim(1), taps - 1});
  const Value sequence = Concat({past, x}, 2);
  op.SetOutput(1, op.Narrow(Slice(sequence, 2, x.dim(2), taps - 1)));
  const Value y = AddBias(op, 2, Sum(Window(sequence, 2, x.dim(2), taps) * weight, {3}));
  return op.Narrow(activation == "none" ? y : y * Sigmoid(y));
}

// Samples the image under every displaced tap, and multiplies those columns by the filters.
Value BuildDeformConv(OpContext& op) {
  ir::Builder& builder = op.builder();
  const Value x = op.WideInput(0);
  const SlidingAxes axes = FitFilters(op, op.Input(0), op.Input(1));
  const int64_t offset_groups = PositiveInt(op, "offset_group", 1);
  if (!op.ok()) return x;

  const int spatial = static_cast<int>(axes.size());
  Dims grid = SpatialDims(op.Input(1));  // [taps..., windows...]
  const Dim taps = Product(grid);
  Dims y_dims = {x.dim(0), op.Input(1).dim(0)};
  for (const SlidingAxis& axis : axes) {
    grid.push_back(axis.windows);
    y_dims.push_back(axis.windows);
  }
  const Dim windows = Product(std::span(y_dims).subspan(2));

  // An input with `components` values per tap, as [N, offset groups, 1, taps, components, windows].
  const auto per_tap = [&](int position, const char* name, int components) {
    Dims dims = y_dims;
    dims[1] = offset_groups * taps * components;
    return Reshape(WideInputOrZeros(op, position, name, dims),
                   {x.dim(0), offset_groups, 1, taps, components, windows});
  };
  const Value offsets = per_tap(2, "offset", spatial);
  std::vector<Value> coordinates;
  for (int i = 0; i < spatial; ++i) {
    const SlidingAxis& axis = axes[i];
    const Value regular = builder.Positions(axis.taps, i, 2 * spatial) * axis.dilation +
                          builder.Positions(axis.windows, spatial + i, 2 * spatial) * axis.stride -
                          axis.before;
    coordinates.push_back(Reshape(Broadcast(Cast(regular, x.dtype()), grid), {taps, 1, windows}) +
                          Slice(offsets, 4, i, 1));
  }
  const Value image = SplitAxis(x, "X", 1, offset_groups);
  Value columns = Interpolate(image, coordinates, Filter::kLinear, Edge::kZeros);
  if (op.HasInput(4)) columns = columns * per_tap(4, "mask", 1);

  const int64_t groups = op.Int("group", 1);
  const Dim depth = op.Input(1).dim(1) * taps;
  const Value y = MatMul(Reshape(op.WideInput(1), {groups, FloorDiv(y_dims[1], groups), depth}),
                         Reshape(columns, {x.dim(0), groups, depth, windows}));
  return op.Narrow(AddBias(op, 3, Reshape(y, y_dims)));
}

// With strides of 1, the blocks that overlap a pixel lie along a diagonal of taps and windows.
// [N, C, taps..., windows...] -> [N, C, image..., taps...]
Value Diagonals(Value x, const SlidingAxes& axes, const Dims& image) {
  const int spatial = static_cast<int>(axes.size());
  Dims dims = x.dims();
  ir::View view = {.offsets = Dims(x.rank(), 0), .terms = {{0, 0}, {1, 1}}};
  for (int i = 0; i < spatial; ++i) {
    const SlidingAxis& axis = axes[i];
    const int near = 2 + i;
    const int far = 2 + spatial + i;
    const Dim before = PositivePart(axis.span() - 1 - axis.before);
    x = PadAxis(x, far, before, PositivePart(image[i] + axis.before - axis.windows), 0);
    dims[near] = image[i];
    dims[far] = axis.taps;
    view.offsets[far] = before + axis.before;
    view.terms.insert(view.terms.end(), {{near, far}, {far, near}, {far, far, -axis.dilation}});
  }
  return View(x, view, dims);
}

// Each pixel gathers from the few blocks that overlap it, so no two sums write to one place.
Value BuildCol2Im(OpContext& op) {
  ir::Builder& builder = op.builder();
  const Value x = op.WideInput(0);
  const Dims image = op.KnownDims(1);
  const Dims block = op.KnownDims(2);
  const int spatial = static_cast<int>(image.size());
  if (spatial < 1 || spatial > kMaxSpatialRank || block.size() != image.size() ||
      std::ranges::min(image) < 1) {
    return op.Invalid("image_shape is ", Describe(image), " and block_shape is ", Describe(block),
                      "; expected 1 to ", kMaxSpatialRank,
                      " positive extents, equally many in each");
  }
  const SlidingAxes axes = FitSlidingAxes(op, image, block);
  if (!CheckRank(x, "input", 3)) return x;

  // The indices have axes [N, C, image..., overlapping blocks...].
  const int rank = 2 + 2 * spatial;
  const Dim channels = FloorDiv(x.dim(1), Product(block));
  Value row = builder.Positions(channels, 1, rank);
  Value column = builder.Integer(0);
  Value overlaps = builder.Scalar(DType::kBool, 1);
  Dim blocks = 1;
  for (int i = 0; i < spatial; ++i) {
    const SlidingAxis& axis = axes[i];
    const Value pixel = builder.Positions(image[i], 2 + i, rank) + axis.before;
    const Dim most = Min(CeilDiv(axis.span(), axis.stride), axis.windows);
    const Value window =
        Min(pixel / axis.stride, axis.windows - 1) - builder.Positions(most, 2 + spatial + i, rank);
    const Value distance = pixel - window * axis.stride;
    overlaps =
        overlaps & (window >= 0) & (distance < axis.span()) & Equal(distance % axis.dilation, 0);
    row = row * axis.taps + Min(distance / axis.dilation, axis.taps - 1);
    column = column * axis.windows + Max(window, 0);
    blocks *= axis.windows;
  }
  if (!CheckDims(x, "input", {x.dim(0), Max(channels, 1) * Product(block), blocks})) return x;
  Dims split = {x.dim(0), channels};
  split.insert(split.end(), block.begin(), block.end());
  for (const SlidingAxis& axis : axes) split.push_back(axis.windows);
  const bool is_dense =
      std::ranges::all_of(axes, [](const SlidingAxis& axis) { return axis.stride == 1; });
  const Value terms =
      is_dense
          ? Diagonals(Reshape(x, split), axes, image)
          : Select(overlaps, Gather(x, {builder.Positions(x.dim(0), 0, rank), row, column}), 0);
  const Fn combine = x.dtype() == DType::kBool ? Fn::kOr : Fn::kAdd;
  return op.Narrow(Reduce(combine, terms, AxisRange(2 + spatial, rank)));
}

constexpr OpInfo kOps[] = {
    {"CausalConvWithState",
     Since(27),
     {2, 4},
     kFloats,
     BuildCausalConvWithState,
     {.max_outputs = 2}},
    {"Col2Im", Since(18), {3, 3}, kAll, BuildCol2Im, {.known = Inputs(1, 2)}},
    {"Conv", Since(1), {2, 3}, kFloats, BuildConv},
    {"ConvTranspose", Since(1), {2, 3}, kFloats, BuildConvTranspose},
    {"DeformConv", Since(19), {3, 5}, kFloats, BuildDeformConv},
    {"com.microsoft.ConvGrad", {1, 1}, {3, 3}, kFloats, BuildConvGrad, {.max_outputs = 3}},
};

}  // namespace

std::span<const OpInfo> ConvolutionOps() { return kOps; }

}  // namespace subjit::ops
