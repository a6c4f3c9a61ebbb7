// All three directions work channels-last, so that a window's channels are one contiguous run and a
// chain of convolutions transposes only at its ends. Below, G is the number of groups, and C and M
// are the input and output channels of one group.

#include "compiler/transforms/decompose_convolution.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "compiler/builder/builder.h"

namespace subjit::ops {
namespace {

// Below this many columns, a Dot over one channel would leave most of each vector idle.
constexpr int kFewestDotColumns = 8;
// With this many terms in each, storing a transposed convolution's products costs little.
constexpr int kFewestFiltersForCol2Im = 256;

// Tap t of window i lies at start + i * stride + t * dilation.
struct Slide {
  Dim start;
  Dim count;
  Dim taps;
  int64_t stride = 1;
  int64_t dilation = 1;
};

ir::Axes Joined(std::initializer_list<ir::Axes> lists) {
  ir::Axes axes;
  for (const ir::Axes& list : lists) axes.insert(axes.end(), list.begin(), list.end());
  return axes;
}

// [..., G * C, ...] -> [..., G, C, ...]
Value SplitGroups(Value x, int axis, int64_t groups) {
  if (!x.builder().ok()) return x;
  Dims dims = x.dims();
  dims[axis] = FloorDiv(dims[axis], groups);
  dims.insert(dims.begin() + axis, groups);
  return Reshape(x, dims);
}

// [N, G * C, spatial...] -> [G, N, windows..., taps..., C], with zeros outside `x`.
Value Windows(Value x, int64_t groups, std::span<const Slide> slides) {
  const int spatial = static_cast<int>(slides.size());
  const Dim channels = FloorDiv(x.dim(1), groups);
  Dims before(spatial + 2, 0);
  Dims after(spatial + 2, 0);
  Dims dims(2 * spatial + 3);
  dims[0] = groups;
  dims[1] = x.dim(0);
  dims.back() = channels;
  ir::View view = {.offsets = Dims(spatial + 2, 0),
                   .terms = {{0, spatial + 1, channels}, {1, 0}, {2 * spatial + 2, spatial + 1}}};
  for (int axis = 0; axis < spatial; ++axis) {
    const Slide& slide = slides[axis];
    const Dim last =
        slide.start + (slide.count - 1) * slide.stride + (slide.taps - 1) * slide.dilation;
    before[1 + axis] = PositivePart(-slide.start);
    after[1 + axis] = PositivePart(last + 1 - x.dim(2 + axis));
    view.offsets[1 + axis] = PositivePart(slide.start);
    dims[2 + axis] = slide.count;
    dims[2 + spatial + axis] = slide.taps;
    view.terms.push_back({2 + axis, 1 + axis, slide.stride});
    view.terms.push_back({2 + spatial + axis, 1 + axis, slide.dilation});
  }
  return View(Pad(MoveAxis(x, 1, spatial + 1), before, after, 0), view, dims);
}

// (a[G, m..., k...], b[G, k..., n...]) -> [m..., G, n...]. An elementwise one may have a `mask`
// that broadcasts to `a`, and then leaves out the terms where that is false.
Value Contract(Value a, Value b, int contracted_rank, bool elementwise,
               std::optional<Value> mask = std::nullopt) {
  if (!a.builder().ok()) return a;
  const int rows = a.rank() - 1 - contracted_rank;
  const int columns = b.rank() - 1 - contracted_rank;
  if (!elementwise) {
    if (!a.dim(0).Is(1)) return MoveAxis(Dot(a, b, 1, contracted_rank), 0, rows);
    return Unsqueeze(Dot(Squeeze(a, 0), Squeeze(b, 0), 0, contracted_rank), rows);
  }
  Dims dims(a.dims().begin() + 1, a.dims().begin() + 1 + rows);
  dims.push_back(a.dim(0));
  dims.insert(dims.end(), b.dims().end() - columns, b.dims().end());
  const int kept = static_cast<int>(dims.size());
  dims.insert(dims.end(), a.dims().end() - contracted_rank, a.dims().end());
  const ir::Axes summed = AxisRange(kept, kept + contracted_rank);
  const ir::Axes axes_of_a = Joined({{rows}, AxisRange(0, rows), summed});
  Value products = Widen(Broadcast(a, dims, axes_of_a)) *
                   Widen(Broadcast(b, dims, Joined({{rows}, summed, AxisRange(rows + 1, kept)})));
  if (mask) products = Select(Broadcast(*mask, dims, axes_of_a), products, 0);
  return Cast(Sum(products, summed), a.dtype());
}

bool IsDepthwise(int64_t groups, Dim contracted_channels, Dim columns) {
  return groups > 1 && contracted_channels == 1 && columns < kFewestDotColumns;
}

// [N, spatial..., G, C] -> [N, G * C, spatial...], where a spatial axis may come as several.
Value ChannelsFirst(Value x, Dims dims) {
  std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
  return MoveAxis(Reshape(x, dims), static_cast<int>(dims.size()) - 1, 1);
}

std::vector<Slide> ForwardSlides(const ir::Convolution& convolution, const Dims& weight,
                                 const Dims& output) {
  std::vector<Slide> slides;
  for (size_t axis = 0; axis < convolution.strides.size(); ++axis) {
    slides.push_back({.start = -convolution.padding[axis],
                      .count = output[2 + axis],
                      .taps = weight[2 + axis],
                      .stride = convolution.strides[axis],
                      .dilation = convolution.dilations[axis]});
  }
  return slides;
}

Value Forward(Value input, Value weight, const ir::Convolution& convolution, const Dims& dims) {
  const int64_t groups = convolution.groups;
  const int spatial = input.rank() - 2;
  const Value windows = Windows(input, groups, ForwardSlides(convolution, weight.dims(), dims));
  const Value filters =  // [G, taps..., C, M]
      Transpose(SplitGroups(weight, 0, groups), Joined({{0}, AxisRange(3, 3 + spatial), {2, 1}}));
  const bool depthwise = IsDepthwise(groups, weight.dim(1), filters.dim(-1));
  return ChannelsFirst(Contract(windows, filters, spatial + 1, depthwise), dims);
}

Value BackwardWeight(Value input, Value output, const ir::Convolution& convolution,
                     const Dims& dims) {
  const int64_t groups = convolution.groups;
  const int spatial = input.rank() - 2;
  const Value windows = Windows(input, groups, ForwardSlides(convolution, dims, output.dims()));
  const Value rows = MoveAxis(SplitGroups(output, 1, groups), 0, 2);  // [G, M, N, spatial...]
  const bool depthwise = IsDepthwise(groups, dims[1], rows.dim(1));
  const Value sums = Contract(rows, windows, spatial + 1, depthwise);  // [M, G, taps..., C]
  return ChannelsFirst(MoveAxis(sums, 1, 0), dims);
}

// Puts `gap` - 1 zeros after each element along `axis`.
Value Spread(Value x, int axis, int64_t gap) {
  if (!x.builder().ok()) return x;
  Dims dims = x.dims();
  dims[axis] *= gap;
  return Reshape(PadAxis(Unsqueeze(x, axis + 1), axis + 1, 0, gap - 1, 0), dims);
}

// Backward-data, split by phase. Along an axis with stride s, the padded input position s * q + r
// meets only the taps r, r + s, r + 2s, ..., at the output positions q, q - 1, q - 2, ... That is a
// forward convolution with stride 1, which has the phases r among its channels. With 5 taps and
// stride 2, for instance:
//
//   phase 0:  x[2q]     = y[q - 2] w[4] + y[q - 1] w[2] + y[q] w[0]
//   phase 1:  x[2q + 1] =                 y[q - 1] w[3] + y[q] w[1]
//
// Phases with the same number of taps share one Dot, so an axis needs at most two.
//
// Near the border some of those positions do not exist, and a zero in their place would turn a
// weight that is not finite into a NaN where it is not used. So there the products come first, and
// those are padded and added up (col2im). That takes too much memory to do it everywhere.
class BackwardData {
 public:
  BackwardData(Value output, Value weight, const ir::Convolution& convolution, const Dims& dims)
      : output_(output), weight_(weight), convolution_(convolution), dims_(dims) {}

  Value Build() const {
    std::vector<Range> periods;
    for (int axis = 0; axis < spatial(); ++axis) {
      const Dim padding = convolution_.padding[axis];
      const Dim first = FloorDiv(padding, period(axis));
      periods.push_back({first, CeilDiv(padding + dims_[2 + axis], period(axis)) - first});
    }
    ir::Axes interleave = {0};
    Dims whole = {dims_[0], dims_[1]};
    for (int axis = 0; axis < spatial(); ++axis) {
      interleave.insert(interleave.end(), {1 + axis, spatial() + 2 + axis});
      whole.push_back(periods[axis].count * period(axis));
    }
    interleave.insert(interleave.end(), {spatial() + 1, 2 * spatial() + 2});
    Value input = ChannelsFirst(Transpose(ByPhase(periods), interleave), whole);
    for (int axis = 0; axis < spatial(); ++axis) {
      const Dim skipped = convolution_.padding[axis] - periods[axis].first * period(axis);
      input = Slice(input, 2 + axis, skipped, dims_[2 + axis]);
    }
    return input;
  }

 private:
  struct Range {
    Dim first;
    Dim count;
  };
  struct Phases {
    Dim first;
    Dim count;
    Dim taps;
  };

  int spatial() const { return static_cast<int>(convolution_.strides.size()); }
  Dim filters() const { return FloorDiv(weight_.dim(0), convolution_.groups); }
  bool is_depthwise() const { return IsDepthwise(convolution_.groups, filters(), weight_.dim(1)); }

  // Dilated taps do not fall into phases in order, and come with a stride too rarely to matter.
  // Such an axis has one phase, and its products are spread.
  int64_t period(int axis) const {
    return convolution_.dilations[axis] > 1 ? 1 : convolution_.strides[axis];
  }
  bool is_spread(int axis) const { return period(axis) != convolution_.strides[axis]; }

  // With so many taps, period q reads the output positions from q - Reach to q.
  Dim Reach(int axis, Dim taps) const {
    return (CeilDiv(taps, period(axis)) - 1) * convolution_.dilations[axis];
  }

  // How many of `periods` lack an output position, at the start and at the end.
  std::pair<int64_t, int64_t> Border(int axis, const Range& periods) const {
    return {PositivePart(Reach(axis, weight_.dim(2 + axis)) - periods.first).value(),
            PositivePart(periods.first + periods.count - output_.dim(2 + axis)).value()};
  }

  // This and the functions below give [N, periods..., G, phases..., C].
  Value ByPhase(const std::vector<Range>& periods) const {
    std::vector<Phases> chosen;
    const ir::Axes axes = AxisRange(0, spatial());
    if (std::ranges::any_of(axes, [&](int axis) { return is_spread(axis); })) {
      return SumProducts(periods);
    }
    if (is_depthwise()) return AllPhases(periods, chosen);
    for (int axis : axes) {
      const auto [head, tail] = Border(axis, periods[axis]);
      if (head + tail == 0) continue;
      const auto [first, count] = periods[axis];
      // In 16 bits, the products would have to do without matrix units.
      const bool is_deep = filters() >= kFewestFiltersForCol2Im && !IsNarrowFloat(output_.dtype());
      if (is_deep || count <= head + tail) return SumProducts(periods);
      const auto part = [&](Range range) {
        std::vector<Range> ranges = periods;
        ranges[axis] = range;
        return ranges;
      };
      std::vector<Value> pieces;
      if (head > 0) pieces.push_back(SumProducts(part({first, head})));
      pieces.push_back(ByPhase(part({first + head, count - head - tail})));
      if (tail > 0) pieces.push_back(SumProducts(part({first + count - tail, tail})));
      return Concat(pieces, 1 + axis);
    }
    return AllPhases(periods, chosen);
  }

  // Each position of `output` times each tap: [N, positions..., G, taps..., C], in float32 if the
  // operands have 16 bits.
  Value Products(Value output, Value weight) const {
    const int64_t groups = convolution_.groups;
    const Value rows =  // [G, N, positions..., M]
        Transpose(SplitGroups(output, 1, groups),
                  Joined({{1, 0}, AxisRange(3, 3 + spatial()), {2}}));
    const Value columns = MoveAxis(SplitGroups(weight, 0, groups), 2, 2 + spatial());
    return Contract(Widen(rows), Widen(columns), 1, is_depthwise());
  }

  // Crops `output` and `weight` along `axis` to what reaches `periods`, and returns where those
  // then start.
  Dim Crop(int axis, const Range& periods, Value& output, Value& weight) const {
    if (is_spread(axis)) return periods.first;
    const auto keep = [&](Value& x, Dim begin, Dim end) {
      const Dim extent = x.dim(2 + axis);
      begin = std::min(PositivePart(begin), extent);
      x = Slice(x, 2 + axis, begin, PositivePart(std::min(end, extent) - begin));
      return begin;
    };
    // A phase's tap j reads position q - j * dilation.
    const int64_t dilation = convolution_.dilations[axis];
    const Dim end = periods.first + periods.count;
    const int64_t lowest =
        PositivePart(CeilDiv(periods.first - output.dim(2 + axis) + 1, dilation)).value();
    const int64_t limit = std::min(CeilDiv(end, dilation), weight.dim(2 + axis)).value();
    keep(weight, Dim(lowest) * period(axis), Dim(limit) * period(axis));
    const Dim start = periods.first - Dim(lowest) * dilation;
    return start - keep(output, start - Reach(axis, weight.dim(2 + axis)), start + periods.count);
  }

  Value SumProducts(std::span<const Range> periods) const {
    const int rank = 2 * spatial() + 3;
    Value output = output_;
    Value weight = weight_;
    Dims starts;
    for (int axis = 0; axis < spatial(); ++axis) {
      starts.push_back(Crop(axis, periods[axis], output, weight));
    }
    Value products = Products(output, weight);
    Dims before(rank, 0);
    Dims after(rank, 0);
    Dims dims(rank + spatial());  // The result's, and then those of each sum's terms.
    ir::View view = {.offsets = Dims(rank, 0)};
    for (int kept : {0, spatial() + 1, rank - 1}) {
      dims[kept] = products.dim(kept);
      view.terms.push_back({kept, kept});
    }
    for (int axis = 0; axis < spatial(); ++axis) {
      const int position = 1 + axis;
      const int tap = spatial() + 2 + axis;
      const int term = rank + axis;
      if (is_spread(axis)) products = Spread(products, position, convolution_.strides[axis]);
      dims[position] = periods[axis].count;
      dims[tap] = period(axis);
      dims[term] = CeilDiv(products.dim(tap), period(axis));
      before[position] = PositivePart(Reach(axis, products.dim(tap)) - starts[axis]);
      after[position] = PositivePart(starts[axis] + dims[position] - products.dim(position));
      after[tap] = dims[term] * period(axis) - products.dim(tap);
      view.offsets[position] = before[position] + starts[axis];
      view.terms.insert(view.terms.end(), {{position, position},
                                           {tap, tap},
                                           {term, position, -convolution_.dilations[axis]},
                                           {term, tap, period(axis)}});
    }
    const Value terms = View(Pad(products, before, after, 0), view, dims);
    return Cast(Sum(terms, AxisRange(rank, rank + spatial())), output_.dtype());
  }

  // The phases `chosen` on the first axes, and all on the others.
  Value AllPhases(std::span<const Range> periods, std::vector<Phases>& chosen) const {
    const int axis = static_cast<int>(chosen.size());
    if (axis == spatial()) return SomePhases(periods, chosen);
    const Dim taps = FloorDiv(weight_.dim(2 + axis), period(axis));
    const Dim longer = weight_.dim(2 + axis) - taps * period(axis);
    std::vector<Value> pieces;
    for (const Phases& phases :
         {Phases{0, longer, taps + 1}, Phases{longer, period(axis) - longer, taps}}) {
      if (phases.count == 0) continue;
      chosen.push_back(phases);
      pieces.push_back(AllPhases(periods, chosen));
      chosen.pop_back();
    }
    return Concat(pieces, spatial() + 2 + axis);
  }

  Value SomePhases(std::span<const Range> periods, std::span<const Phases> chosen) const {
    const int64_t groups = convolution_.groups;
    std::vector<Slide> slides;
    Dims dims(2 * spatial() + 3);  // [G, taps..., M, phases..., C]
    dims[0] = groups;
    dims[spatial() + 1] = filters();
    dims.back() = weight_.dim(1);
    ir::View view = {.offsets = {0, 0},
                     .terms = {{0, 0, filters()}, {spatial() + 1, 0}, {2 * spatial() + 2, 1}}};
    for (int axis = 0; axis < spatial(); ++axis) {
      const Phases& phases = chosen[axis];
      if (phases.taps == 0) return Zeros(periods, chosen);
      const int64_t dilation = convolution_.dilations[axis];
      slides.push_back({.start = periods[axis].first - (phases.taps - 1) * dilation,
                        .count = periods[axis].count,
                        .taps = phases.taps,
                        .dilation = dilation});
      dims[1 + axis] = phases.taps;
      dims[spatial() + 2 + axis] = phases.count;
      view.offsets.push_back(phases.first + (phases.taps - 1) * period(axis));
      view.terms.push_back({1 + axis, 2 + axis, -period(axis)});
      view.terms.push_back({spatial() + 2 + axis, 2 + axis});
    }
    const Value windows = Windows(output_, groups, slides);
    const Value taps = View(weight_, view, dims);
    if (!is_depthwise()) return Contract(windows, taps, spatial() + 1, /*elementwise=*/false);
    Dims image = output_.dims();
    image[0] = image[1] = 1;
    const Value exists = Windows(output_.builder().Full(DType::kBool, image, 1), 1, slides);
    return Contract(windows, taps, spatial() + 1, /*elementwise=*/true, exists);
  }

  Value Zeros(std::span<const Range> periods, std::span<const Phases> chosen) const {
    Dims dims = {dims_[0]};
    for (const Range& range : periods) dims.push_back(range.count);
    dims.push_back(convolution_.groups);
    for (const Phases& phases : chosen) dims.push_back(phases.count);
    dims.push_back(weight_.dim(1));
    return output_.builder().Full(output_.dtype(), dims, 0);
  }

  Value output_;
  Value weight_;
  ir::Convolution convolution_;
  Dims dims_;
};

}  // namespace

Value DecomposeConvolution(Value a, Value b, const ir::Convolution& convolution, const Dims& dims) {
  switch (convolution.direction) {
    case ir::Convolution::Direction::kForward:
      return Forward(a, b, convolution, dims);
    case ir::Convolution::Direction::kBackwardData:
      return BackwardData(a, b, convolution, dims).Build();
    case ir::Convolution::Direction::kBackwardWeight:
      return BackwardWeight(a, b, convolution, dims);
  }
  return a.builder().Fail(Internal("unknown direction of a convolution"));
}

}  // namespace subjit::ops
