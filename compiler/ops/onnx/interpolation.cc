#include "compiler/ops/onnx/interpolation.h"

#include <optional>
#include <vector>

#include "compiler/builder/builder.h"

namespace subjit::ops {
namespace {

// One element that a sample reads along one axis.
struct Tap {
  Value index;
  std::optional<Value> weight;
  std::optional<Value> inside;
};

// Folds a whole-numbered `position` into the axis.
Value Reflect(Value position, Dim extent, bool at_center) {
  const Dim period = at_center ? Max(2 * (extent - 1), 1) : 2 * extent;
  const Value phase = position - Floor(position / period) * period;
  return Select(phase < extent, phase, (at_center ? period : period - 1) - phase);
}

std::vector<Tap> TapsAround(Value coordinate, Dim extent, Filter filter, Edge edge) {
  const int radius = static_cast<int>(filter);
  const bool reflects = edge == Edge::kReflectAtBorder || edge == Edge::kReflectAtCenter;
  // Nothing changes further out, and an infinite coordinate would give NaN weights.
  if (!reflects) coordinate = Clamp(coordinate, -3, extent + 2);

  const auto tap_at = [&](Value position, std::optional<Value> weight) {
    if (reflects) position = Reflect(position, extent, edge == Edge::kReflectAtCenter);
    Tap tap = {Clamp(Cast(position, DType::kInt64), 0, extent - 1), weight};
    if (edge == Edge::kZeros) tap.inside = (position >= 0) & (position < extent);
    return tap;
  };
  if (filter == Filter::kNearest) return {tap_at(Round(coordinate), std::nullopt)};
  const Value base = Floor(coordinate);
  // The tent has a corner at each element, where its gradient would not be that of either side.
  if (filter == Filter::kLinear)
    return {tap_at(base, 1 - (coordinate - base)), tap_at(base + 1, coordinate - base)};
  std::vector<Tap> taps;
  for (int step = 1 - radius; step <= radius; ++step) {
    taps.push_back(tap_at(base + step, FilterWeight(filter, coordinate - base - step)));
  }
  return taps;
}

// Blends along the axes that have `taps`, at the `indices` chosen so far for those before them.
Value Blend(Value x, std::vector<Value>& indices, absl::Span<const std::vector<Tap>> taps) {
  if (taps.empty()) return Gather(x, indices);
  std::optional<Value> sum;
  for (const Tap& tap : taps.front()) {
    indices.push_back(tap.index);
    Value term = Blend(x, indices, taps.subspan(1));
    indices.pop_back();
    if (tap.weight) term = term * Cast(*tap.weight, x.dtype());
    if (tap.inside) term = Select(*tap.inside, term, 0);
    sum = sum ? *sum + term : term;
  }
  return *sum;
}

}  // namespace

Value FilterWeight(Filter filter, Value distance, double cubic_slope) {
  const Value d = Abs(distance);
  if (filter == Filter::kLinear) return Max(1 - d, 0);
  // Keys's cubic convolution, factored so that it is exactly 0 at the other elements.
  const Value near = (d - 1) * (((cubic_slope + 2) * d - 1) * d - 1);
  const Value far = cubic_slope * (d - 1) * (d - 2) * (d - 2);
  return Select(d >= 2, 0, Select(d <= 1, near, far));
}

Value Interpolate(Value x, absl::Span<const Value> coordinates, Filter filter, Edge edge) {
  ir::Builder& builder = x.builder();
  if (!builder.ok()) return x;
  const int carried = x.rank() - static_cast<int>(coordinates.size());
  std::vector<Value> indices;
  for (int axis = 0; axis < carried; ++axis) {
    indices.push_back(builder.Positions(x.dim(axis), axis, coordinates[0].rank()));
  }
  std::vector<std::vector<Tap>> taps;
  for (size_t i = 0; i < coordinates.size(); ++i) {
    const Dim extent = x.dim(carried + i);
    if (extent == 0) return builder.Invalid("the image to sample is empty");
    taps.push_back(TapsAround(coordinates[i], extent, filter, edge));
  }
  if (filter == Filter::kNearest) return Blend(x, indices, taps);
  return FromBlendable(Blend(ToBlendable(x), indices, taps), x.dtype());
}

Value ToBlendable(Value x) {
  if (x.dtype() == DType::kBool) return x.builder().Invalid("a bool image needs mode = nearest");
  if (IsFloat(x.dtype())) return Widen(x);
  return Cast(x, SizeOf(x.dtype()) <= 2 ? DType::kFloat32 : DType::kFloat64);
}

Value FromBlendable(Value blend, DType dtype) {
  return Cast(IsFloat(dtype) ? blend : Round(blend), dtype);
}

}  // namespace subjit::ops
