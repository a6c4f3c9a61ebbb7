// Ops that cut, join, repeat and pad.

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/op_context.h"

namespace subjit::ops {
namespace {

// The given axes, or by default the first `count`.
ir::Axes AxesOrFirst(OpContext& op, const std::optional<Dims>& given, size_t count) {
  const int rank = op.Input(0).rank();
  ir::Axes axes =
      given ? op.Axes(*given, rank) : AxisRange(0, static_cast<int>(std::min<size_t>(count, rank)));
  if (axes.size() == count) return axes;
  op.Invalid("there are values for ", count, " axes, but ", axes.size(), " axes");
  return {};
}

// One end of a slice. Counting from the end keeps x[-3:] of fixed size when x is not.
struct Bound {
  Dim offset;
  bool from_end = false;

  Dim In(Dim extent) const { return from_end ? extent + offset : offset; }
};

Bound ClampBound(Dim given, Dim extent, Dim lowest, Dim highest_from_end) {
  Bound bound{given, given < 0};
  if (bound.In(extent) < lowest) bound = {lowest, false};
  if (bound.In(extent) > extent + highest_from_end) bound = {highest_from_end, true};
  return bound;
}

Value SliceBetween(Value x, int axis, Dim given_start, Dim given_end, Dim step) {
  const Dim extent = x.dim(axis);
  const Dim shift = step < 0 ? -1 : 0;
  const Bound start = ClampBound(given_start, extent, 0, shift);
  const Bound end = ClampBound(given_end, extent, shift, shift);
  const Dim distance = start.from_end == end.from_end ? end.offset - start.offset
                                                      : end.In(extent) - start.In(extent);
  return Slice(x, axis, start.In(extent), std::max<Dim>(CeilDiv(distance, step), 0), step);
}

Value BuildSlice(OpContext& op) {
  const std::optional<Dims> starts = op.AttributeOrInput("starts", 1, 10);
  const std::optional<Dims> ends = op.AttributeOrInput("ends", 2, 10);
  if (!starts || !ends) return op.Invalid("starts and ends are required");
  const Dims steps = op.HasInput(4) ? op.KnownDims(4) : Dims(starts->size(), 1);
  if (ends->size() != starts->size() || steps.size() != starts->size()) {
    return op.Invalid("starts, ends and steps must be equally long");
  }
  const ir::Axes axes = AxesOrFirst(op, op.AttributeOrInput("axes", 3, 10), starts->size());
  Value x = op.Input(0);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) return op.Invalid("a step must not be 0");
    x = SliceBetween(x, axes[i], (*starts)[i], (*ends)[i], steps[i]);
  }
  return x;
}

Dims SplitSizes(OpContext& op, Dim extent) {
  const std::optional<Dims> given = op.AttributeOrInput("split", 1, 13);
  if (given && !given->empty()) return *given;
  const int count = op.output_count();
  if (op.Int("num_outputs", count) != count)
    op.Invalid("num_outputs must be the number of outputs");
  const Dim size = CeilDiv(extent, count);
  Dims sizes(count, size);
  if (op.opset() >= 18 && size * count != extent) {
    for (int i = 0; i < count; ++i) sizes[i] = std::clamp<Dim>(extent - size * i, 0, size);
  }
  return sizes;
}

Value BuildSplit(OpContext& op) {
  const Value x = op.Input(0);
  const int axis = op.Axis(op.Int("axis", 0), x.rank());
  const Dims sizes = SplitSizes(op, x.dim(axis));
  Dim total = 0;
  for (Dim size : sizes) total += size;
  if (sizes.size() != op.output_count() || total != x.dim(axis)) {
    return op.Invalid("axis ", axis, " of ", Describe(x), " does not split into ",
                      op.output_count(), " outputs of sizes ", Describe(sizes));
  }
  Dim start = sizes[0];
  for (int i = 1; i < sizes.size(); ++i) {
    op.SetOutput(i, Slice(x, axis, start, sizes[i]));
    start += sizes[i];
  }
  return Slice(x, axis, 0, sizes[0]);
}

Value BuildConcat(OpContext& op) {
  std::vector<Value> pieces;
  pieces.reserve(op.input_count());
  for (int i = 0; i < op.input_count(); ++i) pieces.push_back(op.Input(i));
  return Concat(pieces, op.Axis(op.Int("axis"), pieces[0].rank()));
}

Value Tile(Value x, const Dims& repeats) {
  Dims copies;
  ir::Axes axes;
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!repeats[axis].Is(1) && x.dim(axis) != 1) copies.push_back(repeats[axis]);
    axes.push_back(static_cast<int>(copies.size()));
    copies.push_back(x.dim(axis) == 1 ? repeats[axis] : x.dim(axis));
    dims.push_back(repeats[axis] * x.dim(axis));
  }
  return Reshape(Broadcast(x, copies, axes), dims);
}

Value BuildTile(OpContext& op) {
  const Value x = op.Input(0);
  const Dims repeats = op.KnownDims(1);
  if (repeats.size() != x.rank() || std::ranges::any_of(repeats, [](Dim n) { return n < 0; })) {
    return op.Invalid("the repeats ", Describe(repeats), " must be one count per axis of ",
                      Describe(x));
  }
  return Tile(x, repeats);
}

// The `count` elements that `mode` puts before, or after, a non-empty axis.
Value Border(Value x, int axis, std::string_view mode, Dim count, bool is_before) {
  const Dim extent = x.dim(axis);
  if (mode == "edge" || extent == 1) return Slice(x, axis, is_before ? 0 : extent - 1, count, 0);
  if (mode == "wrap" && count <= extent)
    return Slice(x, axis, is_before ? extent - count : 0, count);
  if (count < extent) return Slice(x, axis, is_before ? count : extent - 2, count, -1);

  // The border goes round more than once, so it is cut from copies of one period.
  const Value period =
      mode == "wrap" ? x : Concat({x, Slice(x, axis, extent - 2, extent - 2, -1)}, axis);
  const Dim length = period.dim(axis);
  const Dim first = is_before ? -count : extent;
  const Dim start = first - FloorDiv(first, length) * length;
  Dims repeats(x.rank(), 1);
  repeats[axis] = CeilDiv(start + count, length);
  return Slice(Tile(period, repeats), axis, start, count);
}

Value PadFromItself(OpContext& op, std::string_view mode, const Dims& before, const Dims& after) {
  Value x = op.Input(0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    x = PadAxis(x, axis, std::min<Dim>(before[axis], 0), std::min<Dim>(after[axis], 0), 0);
    if (before[axis] <= 0 && after[axis] <= 0) continue;
    if (x.dim(axis) == 0)
      return op.Invalid("axis ", axis, " is empty, so only a constant can pad it");
    x = Concat({Border(x, axis, mode, std::max<Dim>(before[axis], 0), true), x,
                Border(x, axis, mode, std::max<Dim>(after[axis], 0), false)},
               axis);
  }
  return x;
}

Value BuildPad(OpContext& op) {
  const Value x = op.Input(0);
  const std::optional<Dims> pads = op.AttributeOrInput("pads", 1, 11);
  if (!pads) return op.Invalid("the pads are missing");
  const ir::Axes axes =
      op.HasInput(3) ? op.Axes(op.KnownDims(3), x.rank()) : AxisRange(0, x.rank());
  if (pads->size() != 2 * axes.size()) {
    return op.Invalid("there must be ", 2 * axes.size(), " pads, two per axis, not ", pads->size());
  }
  Dims before(x.rank(), 0);
  Dims after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = (*pads)[i];
    after[axes[i]] = (*pads)[i + axes.size()];
  }
  const std::string_view mode = op.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode != "constant") return PadFromItself(op, mode, before, after);
  if (op.HasInput(2) && op.Input(2).size() > 0) return Pad(x, before, after, op.ScalarInput(2));
  return Pad(x, before, after, op.Float("value", 0));
}

Value BuildCenterCropPad(OpContext& op) {
  Value x = op.Input(0);
  const Dims sizes = op.KnownDims(1);
  const Dims given = ToDims(op.Ints("axes"));
  const ir::Axes axes =
      AxesOrFirst(op, given.empty() ? std::nullopt : std::optional(given), sizes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim excess = x.dim(axes[i]) - sizes[i];
    if (excess >= 0) {
      x = Slice(x, axes[i], FloorDiv(excess, 2), sizes[i]);
    } else {
      x = PadAxis(x, axes[i], FloorDiv(-excess, 2), CeilDiv(-excess, 2), 0);
    }
  }
  return x;
}

constexpr OpInfo kOps[] = {
    {"CenterCropPad", Since(18), {2, 2}, kAll, BuildCenterCropPad, {.known = Inputs(1)}},
    {"Concat", Since(4), {1, kAnyNumber}, kStorable, BuildConcat},
    {"Pad",
     Since(2),
     {1, 4},
     kStorable,
     BuildPad,
     {.known = Inputs(1, 3), .better_known = Inputs(2)}},
    {"Slice",
     Since(1),
     {1, 5},
     kStorable,
     BuildSlice,
     {.known = Inputs(1, 2, 3, 4), .is_view = true}},
    {"Split",
     Since(2),
     {1, 2},
     kStorable,
     BuildSplit,
     {.known = Inputs(1), .max_outputs = kAnyNumber}},
    {"Tile", Since(6), {2, 2}, kAll, BuildTile, {.known = Inputs(1)}},
};

}  // namespace

std::span<const OpInfo> SlicingOps() { return kOps; }

}  // namespace subjit::ops
