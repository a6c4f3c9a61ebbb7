// All three directions work channels-last, so that a window's channels are one contiguous run and a
// chain of convolutions transposes only at its ends. Below, G is the number of groups, and C and M
// are the input and output channels of one group.

#include "compiler/ir/decompose_convolution.h"

#include <algorithm>
#include <initializer_list>
#include <span>
#include <vector>

#include "compiler/ir/builder.h"

namespace subjit::ops {
namespace {

// Below this many columns, a Dot over one channel would leave most of each vector idle.
constexpr int kFewestDotColumns = 8;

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
  // What is zero now is taken to stay so: another shape may then need other kernels, but the usual
  // ones need no copy.
  const auto positive_part = [](Dim amount) { return amount > 0 ? amount : Dim(0); };
  for (int axis = 0; axis < spatial; ++axis) {
    const Slide& slide = slides[axis];
    const Dim last =
        slide.start + (slide.count - 1) * slide.stride + (slide.taps - 1) * slide.dilation;
    before[1 + axis] = positive_part(-slide.start);
    after[1 + axis] = positive_part(last + 1 - x.dim(2 + axis));
    view.offsets[1 + axis] = positive_part(slide.start);
    dims[2 + axis] = slide.count;
    dims[2 + spatial + axis] = slide.taps;
    view.terms.push_back({2 + axis, 1 + axis, slide.stride});
    view.terms.push_back({2 + spatial + axis, 1 + axis, slide.dilation});
  }
  return View(Pad(MoveAxis(x, 1, spatial + 1), before, after, 0), view, dims);
}

// (a[G, m..., k...], b[G, k..., n...]) -> [m..., G, n...]
Value Contract(Value a, Value b, int contracted_rank, bool elementwise) {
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
  const Value products =
      Widen(Broadcast(a, dims, Joined({{rows}, AxisRange(0, rows), summed}))) *
      Widen(Broadcast(b, dims, Joined({{rows}, summed, AxisRange(rows + 1, kept)})));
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

// Backward-data, split by phase. Along an axis with stride s, the padded input position s * q + r
// meets only the taps r, r + s, r + 2s, ..., at the output positions q, q - 1, q - 2, ... That is a
// forward convolution with stride 1, which has the phases r among its channels. With 5 taps and
// stride 2, for instance:
//
//   phase 0:  x[2q]     = y[q - 2] w[4] + y[q - 1] w[2] + y[q] w[0]
//   phase 1:  x[2q + 1] =                 y[q - 1] w[3] + y[q] w[1]
//
// Phases with the same number of taps share one Dot, so an axis needs at most two.
class BackwardData {
 public:
  BackwardData(Value output, Value weight, const ir::Convolution& convolution, const Dims& dims)
      : output_(output), weight_(weight), convolution_(convolution), dims_(dims) {
    for (int axis = 0; axis < spatial(); ++axis) {
      // Dilated taps do not fall into phases in order, and come with a stride too rarely to matter.
      if (convolution_.dilations[axis] > 1) InsertZeros(axis);
    }
  }

  Value Build() const {
    std::vector<Phases> chosen;
    const Value by_phase = AllPhases(chosen);
    ir::Axes interleave = {0};
    Dims whole = {dims_[0], dims_[1]};
    for (int axis = 0; axis < spatial(); ++axis) {
      interleave.insert(interleave.end(), {1 + axis, spatial() + 2 + axis});
      whole.push_back(Periods(axis) * stride(axis));
    }
    interleave.insert(interleave.end(), {spatial() + 1, 2 * spatial() + 2});
    Value input = ChannelsFirst(Transpose(by_phase, interleave), whole);
    for (int axis = 0; axis < spatial(); ++axis) {
      const Dim skipped = convolution_.padding[axis] - FirstPeriod(axis) * stride(axis);
      input = Slice(input, 2 + axis, skipped, dims_[2 + axis]);
    }
    return input;
  }

 private:
  struct Phases {
    Dim first;
    Dim count;
    Dim taps;
  };

  int spatial() const { return static_cast<int>(convolution_.strides.size()); }
  int64_t stride(int axis) const { return convolution_.strides[axis]; }

  // The values of q that reach the input.
  Dim FirstPeriod(int axis) const { return FloorDiv(convolution_.padding[axis], stride(axis)); }
  Dim Periods(int axis) const {
    return CeilDiv(convolution_.padding[axis] + dims_[2 + axis], stride(axis)) - FirstPeriod(axis);
  }

  // Spreads the output along `axis`, which leaves a stride of 1.
  void InsertZeros(int axis) {
    if (stride(axis) == 1 || !output_.builder().ok()) return;
    Dims spread = output_.dims();
    spread[2 + axis] *= stride(axis);
    const Value padded = PadAxis(Unsqueeze(output_, 3 + axis), 3 + axis, 0, stride(axis) - 1, 0);
    output_ = Reshape(padded, spread);
    convolution_.strides[axis] = 1;
  }

  // [N, periods..., G, phases..., C]: the phases `chosen` on the first axes, and all on the others.
  Value AllPhases(std::vector<Phases>& chosen) const {
    const int axis = static_cast<int>(chosen.size());
    if (axis == spatial()) return SomePhases(chosen);
    const Dim taps = FloorDiv(weight_.dim(2 + axis), stride(axis));
    const Dim longer = weight_.dim(2 + axis) - taps * stride(axis);
    std::vector<Value> pieces;
    for (const Phases& phases :
         {Phases{0, longer, taps + 1}, Phases{longer, stride(axis) - longer, taps}}) {
      if (phases.count == 0) continue;
      chosen.push_back(phases);
      pieces.push_back(AllPhases(chosen));
      chosen.pop_back();
    }
    return Concat(pieces, spatial() + 2 + axis);
  }

  Value SomePhases(std::span<const Phases> chosen) const {
    const int64_t groups = convolution_.groups;
    const Dim filters = FloorDiv(weight_.dim(0), groups);
    std::vector<Slide> slides;
    Dims dims(2 * spatial() + 3);  // [G, taps..., M, phases..., C]
    dims[0] = groups;
    dims[spatial() + 1] = filters;
    dims.back() = weight_.dim(1);
    ir::View view = {.offsets = {0, 0},
                     .terms = {{0, 0, filters}, {spatial() + 1, 0}, {2 * spatial() + 2, 1}}};
    for (int axis = 0; axis < spatial(); ++axis) {
      const Phases& phases = chosen[axis];
      if (phases.taps == 0) return Zeros(chosen);
      const int64_t dilation = convolution_.dilations[axis];
      slides.push_back({.start = FirstPeriod(axis) - (phases.taps - 1) * dilation,
                        .count = Periods(axis),
                        .taps = phases.taps,
                        .dilation = dilation});
      dims[1 + axis] = phases.taps;
      dims[spatial() + 2 + axis] = phases.count;
      view.offsets.push_back(phases.first + (phases.taps - 1) * stride(axis));
      view.terms.push_back({1 + axis, 2 + axis, -stride(axis)});
      view.terms.push_back({spatial() + 2 + axis, 2 + axis});
    }
    return Contract(Windows(output_, groups, slides), View(weight_, view, dims), spatial() + 1,
                    IsDepthwise(groups, filters, weight_.dim(1)));
  }

  Value Zeros(std::span<const Phases> chosen) const {
    Dims dims = {dims_[0]};
    for (int axis = 0; axis < spatial(); ++axis) dims.push_back(Periods(axis));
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
