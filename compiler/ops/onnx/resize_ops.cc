// Resize and Upsample, one axis at a time.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "compiler/ops/checks.h"
#include "compiler/ops/onnx/interpolation.h"
#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/op_context.h"

namespace subjit::ops {
namespace {

// The defaults are the fixed behaviour of Upsample, and of Resize before opset 11.
struct Method {
  Filter filter = Filter::kNearest;
  std::string_view transform = "asymmetric";
  std::string_view rounding;  // If empty: down when enlarging, and up when shrinking.
  double cubic_slope = kDefaultCubicSlope;
  bool antialias = false;
  bool exclude_outside = false;
  double extrapolation = 0;
};

// The scale is factor * numerator / denominator. One that comes from sizes stays a fraction, so
// that a coordinate that falls exactly between two elements is computed as such.
struct ResizedAxis {
  int axis = 0;
  Dim input;
  Dim output;
  std::optional<double> factor;
  Dim numerator = 1;
  Dim denominator = 1;
  std::optional<Value> crop;  // [start, end], as fractions of the input.

  double scale() const {
    return factor
               ? *factor
               : static_cast<double>(numerator.value()) / static_cast<double>(denominator.value());
  }
  bool is_unscaled() const { return factor ? *factor == 1 : numerator == denominator; }
  bool shrinks() const { return factor ? *factor < 1 : numerator < denominator; }
};

// Where each output element lies in the input.
Value Coordinates(ir::Builder& builder, const ResizedAxis& axis, const Method& method) {
  // A float32 factor such as 0.6 is a little off, and float32 arithmetic hides that from the choice
  // of the nearest element, as long as it can count the elements.
  const bool single = axis.factor && method.filter == Filter::kNearest &&
                      std::max(axis.input, axis.output) < (1 << 22);
  const DType dtype = single ? DType::kFloat32 : DType::kFloat64;
  const Value y = Cast(builder.Iota(axis.output), dtype);
  const Value grow =
      axis.factor ? builder.Scalar(dtype, *axis.factor) : builder.Integer(axis.numerator, dtype);
  const Value centers = (y + 0.5) * axis.denominator / grow;
  const Dim last = axis.input - 1;

  if (method.transform == "asymmetric") return y * axis.denominator / grow;
  if (method.transform == "tf_half_pixel_for_nn") return centers;
  if (method.transform == "half_pixel_symmetric") {
    const Value unrounded = grow * axis.input / axis.denominator;
    return (1 - axis.output / unrounded) * axis.input * 0.5 + centers - 0.5;
  }
  if (axis.crop) {
    const Value start = Cast(Slice(*axis.crop, 0, 0, 1), dtype);
    const Value end = Cast(Slice(*axis.crop, 0, 1, 1), dtype);
    if (axis.output == 1) return (start + end) * 0.5 * last;
    // In this form the first and last elements land exactly on the ends of the crop.
    const Value steps = builder.Integer(axis.output - 1, dtype);
    return (start * (steps - y) + end * y) * last / steps;
  }
  if (method.transform == "half_pixel") return centers - 0.5;
  if (axis.output == 1) return y;
  if (method.transform != "align_corners") return centers - 0.5;
  return y * last / (axis.output - 1);
}

Value ClampedIndices(Value positions, const ResizedAxis& axis) {
  return Clamp(Cast(positions, DType::kInt64), 0, axis.input - 1);
}

// Shapes a vector, or a matrix with a column per tap, to broadcast against `x` from `axis` on.
Value Along(Value table, Value x, int axis) {
  Dims dims = table.dims();
  dims.insert(dims.end(), std::max(x.rank() - 1 - axis, 0), 1);
  return Reshape(table, dims);
}

Value TakeNearest(Value x, Value coordinates, const ResizedAxis& axis, const Method& method) {
  std::string_view rounding = method.rounding;
  if (rounding.empty()) rounding = axis.shrinks() ? "ceil" : "floor";

  // The usual enlargement by a whole number repeats each element, which needs no indices.
  const int64_t repeats = FloorDiv(axis.output.example(), axis.input.example()).value();
  const bool is_whole = Same(axis.input * repeats, axis.output) &&
                        (axis.factor ? *axis.factor == static_cast<double>(repeats)
                                     : Same(axis.denominator * repeats, axis.numerator));
  const bool centered =
      method.transform == "half_pixel" || method.transform == "pytorch_half_pixel";
  if (is_whole &&
      (rounding.starts_with("round") ? centered
                                     : method.transform == "asymmetric" && rounding == "floor")) {
    const Value column = Unsqueeze(x, axis.axis + 1);
    if (!x.builder().ok()) return x;
    Dims repeated = column.dims();
    Dims dims = x.dims();
    repeated[axis.axis + 1] = repeats;
    dims[axis.axis] = axis.input * repeats;
    return Reshape(Broadcast(column, repeated), dims);
  }

  const Value nearest = rounding == "floor"                ? Floor(coordinates)
                        : rounding == "ceil"               ? Ceil(coordinates)
                        : rounding == "round_prefer_floor" ? Ceil(coordinates - 0.5)
                                                           : Floor(coordinates + 0.5);
  return Take(x, axis.axis, ClampedIndices(nearest, axis));
}

Value ApplyFilter(Value x, Value coordinates, const ResizedAxis& axis, const Method& method) {
  // Antialiasing stretches the filter over all the elements that one output stands for.
  const bool stretches = method.antialias && axis.shrinks();
  const double radius = static_cast<int>(method.filter) / (stretches ? axis.scale() : 1);
  const auto reach = static_cast<int64_t>(std::ceil(radius));
  const Dim taps = stretches && (axis.numerator.varies() || axis.denominator.varies())
                       ? Dim::Varying(2 * reach, 2)
                       : Dim(2 * reach);

  const Value centers = Unsqueeze(coordinates, 1);
  const Value steps = Cast(x.builder().Iota(taps) + (1 - FloorDiv(taps, 2)), centers.dtype());
  const Value positions = Floor(centers) + steps;  // [output, taps]
  Value distances = positions - centers;
  if (stretches) {
    distances =
        axis.factor ? distances * *axis.factor : distances * axis.numerator / axis.denominator;
  }
  Value weights = FilterWeight(method.filter, distances, method.cubic_slope);
  if (method.exclude_outside)
    weights = Select((positions >= 0) & (positions < axis.input), weights, 0);
  if (stretches || method.exclude_outside) {
    const Value total = Sum(weights, {1}, kKeepDims);
    weights = weights / Select(Equal(total, 0), 1, total);
  }
  weights = Cast(weights, x.dtype());
  const Value indices = ClampedIndices(positions, axis);
  if (stretches) {
    return Sum(Take(x, axis.axis, indices) * Along(weights, x, axis.axis), {axis.axis + 1});
  }

  const auto term = [&](int tap) {
    const auto column = [&](Value table) { return Squeeze(Slice(table, 1, tap, 1), 1); };
    return Take(x, axis.axis, column(indices)) * Along(column(weights), x, axis.axis);
  };
  Value sum = term(0);
  for (int tap = 1; tap < taps; ++tap) sum = sum + term(tap);
  return sum;
}

Value Resize(Value x, std::vector<ResizedAxis> axes, const Method& method) {
  ir::Builder& builder = x.builder();
  if (!builder.ok()) return x;
  Dims dims = x.dims();
  for (const ResizedAxis& axis : axes) dims[axis.axis] = axis.output;
  if (Product(dims) == 0) return builder.Full(x.dtype(), dims, 0);
  if (x.size() == 0)
    return builder.Invalid("X is empty, and cannot be resized to ", Describe(dims));

  std::erase_if(axes, [](const ResizedAxis& axis) {
    return axis.is_unscaled() && axis.input == axis.output && !axis.crop;
  });
  // The last axis takes a gather per element, so it goes while the tensor is smallest.
  const auto order = [](const ResizedAxis& axis) {
    return axis.shrinks() ? axis.axis - ir::kMaxRank : ir::kMaxRank - axis.axis;
  };
  std::ranges::sort(axes, {}, order);

  const bool blends = method.filter != Filter::kNearest && !axes.empty();
  Value y = blends ? ToBlendable(x) : x;
  std::optional<Value> outside;
  for (const ResizedAxis& axis : axes) {
    const Value coordinates = Coordinates(builder, axis, method);
    if (!builder.ok()) return x;
    y = (blends ? ApplyFilter : TakeNearest)(y, coordinates, axis, method);
    if (axis.crop) {
      const Value off = Along((coordinates < 0) | (coordinates > axis.input - 1), x, axis.axis);
      outside = outside ? *outside | off : off;
    }
  }
  if (outside) y = Select(*outside, method.extrapolation, y);
  return blends ? FromBlendable(y, x.dtype()) : y;
}

std::vector<ResizedAxis> ByScales(OpContext& op, const ir::Axes& axes,
                                  const std::vector<double>& scales) {
  if (scales.size() != axes.size()) {
    op.Invalid("there are ", scales.size(), " scales for ", axes.size(), " axes");
  }
  std::vector<ResizedAxis> resized;
  for (size_t i = 0; op.ok() && i < axes.size(); ++i) {
    const Dim input = op.Input(0).dim(axes[i]);
    const bool is_whole = scales[i] == std::floor(scales[i]);
    const double exact =
        scales[i] * static_cast<double>(is_whole ? input.example() : input.value());
    if (!(scales[i] > 0 && std::max(exact, scales[i]) <= static_cast<double>(kMaxTensorBytes))) {
      op.Invalid("the scale of axis ", axes[i], " is ", scales[i],
                 "; expected a positive number that gives a tensor of a possible size");
      break;
    }
    // The product is rounded to float32 first, so that 10 * 0.7 is 7.
    const auto extent = static_cast<int64_t>(exact < (1 << 24) ? static_cast<float>(exact) : exact);
    const Dim output = is_whole         ? input * static_cast<int64_t>(scales[i])
                       : input.varies() ? Dim::Varying(extent)
                                        : Dim(extent);
    resized.push_back({.axis = axes[i], .input = input, .output = output, .factor = scales[i]});
  }
  return resized;
}

std::vector<ResizedAxis> BySizes(OpContext& op, const ir::Axes& axes, const Dims& sizes) {
  const std::string_view policy =
      op.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (sizes.size() != axes.size() || std::ranges::min(sizes) < 0) {
    op.Invalid("sizes is ", Describe(sizes), "; expected ", axes.size(), " extents");
    return {};
  }
  std::vector<ResizedAxis> resized;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim input = op.Input(0).dim(axes[i]);
    resized.push_back({axes[i], input, sizes[i], std::nullopt, sizes[i], Max(input, 1)});
  }
  if (policy == "stretch") return resized;

  const ResizedAxis leader = policy == "not_larger"
                                 ? std::ranges::min(resized, {}, &ResizedAxis::scale)
                                 : std::ranges::max(resized, {}, &ResizedAxis::scale);
  for (ResizedAxis& axis : resized) {
    axis.numerator = leader.numerator;
    axis.denominator = leader.denominator;
    axis.output =
        FloorDiv(2 * axis.input * axis.numerator + axis.denominator, 2 * axis.denominator);
  }
  return resized;
}

Filter ReadFilter(std::string_view mode) {
  if (mode == "nearest") return Filter::kNearest;
  return mode == "cubic" ? Filter::kCubic : Filter::kLinear;
}

Method ReadMethod(OpContext& op) {
  return {
      .filter = ReadFilter(op.Choice("mode", {"nearest", "linear", "cubic"})),
      .transform =
          op.Choice("coordinate_transformation_mode",
                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      .rounding =
          op.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      .cubic_slope = op.Float("cubic_coeff_a", kDefaultCubicSlope),
      .antialias = op.Flag("antialias"),
      .exclude_outside = op.Flag("exclude_outside"),
      .extrapolation = op.Float("extrapolation_value", 0),
  };
}

Value BuildResize(OpContext& op) {
  const Value x = op.Input(0);
  const Method method = ReadMethod(op);
  const ir::Axes axes =
      op.Has("axes") ? op.Axes(ToDims(op.Ints("axes")), x.rank()) : AxisRange(0, x.rank());
  const auto given = [&](int position) {
    return op.HasInput(position) && op.Input(position).size() > 0;
  };
  if (given(2) == given(3)) return op.Invalid("exactly one of scales and sizes must be given");
  const Dims sizes = given(3) ? op.KnownDims(3) : Dims();
  if (!op.ok()) return x;
  std::vector<ResizedAxis> resized =
      given(2) ? ByScales(op, axes, op.KnownDoubles(2)) : BySizes(op, axes, sizes);

  if (method.transform == "tf_crop_and_resize") {
    const auto count = static_cast<int64_t>(resized.size());
    if (!given(1)) return op.Invalid("tf_crop_and_resize needs the input roi");
    const Value roi = op.Input(1);
    if (!CheckDims(roi, "roi", {2 * count})) return x;
    for (int64_t i = 0; i < count; ++i) resized[i].crop = Slice(roi, 0, i, 2, count);
  }
  return Resize(x, resized, method);
}

// Also Resize in opset 10.
Value BuildUpsample(OpContext& op) {
  const Value x = op.Input(0);
  std::vector<double> scales;
  if (op.opset() >= 9) {
    scales = op.KnownDoubles(1);
  } else if (op.opset() >= 7) {
    const std::vector<float> attribute = op.Floats("scales");
    scales.assign(attribute.begin(), attribute.end());
  } else {
    scales = {1, 1, op.Float("height_scale"), op.Float("width_scale")};
  }
  const Method method = {.filter =
                             ReadFilter(op.Choice("mode", {"nearest", "linear", "bilinear"}))};
  return Resize(x, ByScales(op, AxisRange(0, x.rank()), scales), method);
}

constexpr OpInfo kOps[] = {
    {"Resize", {10, 10}, {2, 2}, kAll, BuildUpsample, {.known = Inputs(1)}},
    {"Resize", Since(11), {1, 4}, kAll, BuildResize, {.known = Inputs(2, 3)}},
    {"Upsample", {1, 8}, {1, 1}, kAll, BuildUpsample},
    {"Upsample", Since(9), {2, 2}, kAll, BuildUpsample, {.known = Inputs(1)}},
};

}  // namespace

std::span<const OpInfo> ResizeOps() { return kOps; }

}  // namespace subjit::ops
