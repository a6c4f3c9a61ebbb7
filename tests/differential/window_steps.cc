// Convolutions and pools, in one to three dimensions.

#include <algorithm>
#include <string>
#include <vector>

#include "tests/differential/steps.h"

namespace subjit::differential {
namespace {

// How a window moves along one axis.
struct Slide {
  int64_t taps;
  int64_t stride;
  int64_t dilation;
  int64_t before;
  int64_t after;

  int64_t span() const { return (taps - 1) * dilation + 1; }
};

// A window may be larger than the image, which has `room` elements, but never misses it.
Slide AnySlide(Draft& draft, int64_t room, int64_t most_taps, bool usual, bool transposed) {
  if (usual) return {3, draft.OneOf({1, 2}), 1, 1, 1};
  Slide slide = {.taps = draft.Between(1, most_taps), .stride = draft.OneOf({1, 1, 2, 2, 3})};
  slide.dilation = room > 2 * slide.taps && draft.OneIn(4) ? 2 : 1;
  do {
    slide.before = draft.Between(0, slide.taps - 1);
    slide.after = draft.Between(0, slide.taps - 1);
  } while (transposed ? (room - 1) * slide.stride + slide.span() <= slide.before + slide.after
                      : room + slide.before + slide.after < slide.span());
  return slide;
}

void Convolve(Draft& draft, Op op, const Value& x, Extents dims, const Shape& taps,
              bool depthwise) {
  const int64_t window = ElementCount(taps);
  const int64_t channels = x.dims[1].min();
  const int64_t groups =
      depthwise ? channels
                : draft.OneOf<int64_t>({1, 1, channels, channels, channels % 2 == 0 ? 2 : 1});
  const int64_t most = draft.most_products() / (SizeOf(x.dims) * window) + 1;
  const int64_t per_group =
      std::min(most, groups > 2 ? draft.OneOf<int64_t>({1, 1, 1, 2, 9}) : draft.Between(1, 70));
  op.attributes["group"] = groups;
  dims[1] = groups * per_group;
  Extents weight = op.type == "ConvTranspose" ? Extents{channels, per_group}
                                              : Extents{dims[1], channels / groups};
  weight.insert(weight.end(), taps.begin(), taps.end());
  if (!draft.Fits(SizeOf(dims)) || !draft.Fits(SizeOf(weight))) return;
  Term y = Product(op, x, draft.Shaped(x.dtype, weight), window * channels / groups);
  if (draft.OneIn(4)) y = y + draft.Broadcasting(y.dtype, dims);
  draft.Keep(y, dims);
}

void SlideOver(Draft& draft, const Value& x, const std::string& type, bool depthwise) {
  const bool transposed = type == "ConvTranspose";
  const size_t spatial = x.dims.size() - 2;
  const bool usual = spatial < 3 && draft.OneIn(2);
  Shape taps;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<int64_t> pads(2 * spatial);
  Extents dims = x.dims;
  for (size_t i = 0; i < spatial; ++i) {
    const int64_t most_taps = spatial == 1 ? 9 : spatial == 2 ? (depthwise ? 7 : 4) : 2;
    const Slide slide = AnySlide(draft, dims[i + 2].min(), most_taps, usual, transposed);
    taps.push_back(slide.taps);
    strides.push_back(slide.stride);
    dilations.push_back(slide.dilation);
    pads[i] = slide.before;
    pads[i + spatial] = slide.after;
    const int64_t margin = slide.before + slide.after - slide.span();
    dims[i + 2] = dims[i + 2].Map([&](int64_t n) {
      return transposed ? (n - 1) * slide.stride - margin : (n + margin) / slide.stride + 1;
    });
  }
  const Op op = {type,
                 {{"kernel_shape", std::vector(taps.begin(), taps.end())},
                  {"strides", strides},
                  {"dilations", dilations},
                  {"pads", pads}}};
  if (type == "MaxPool") return draft.Keep(Pick(op, {x}, x.dtype), dims);
  if (type == "AveragePool") return draft.Keep(Sum(op, {x}, ElementCount(taps) + 2), dims);
  Convolve(draft, op, x, dims, taps, depthwise);
}

}  // namespace

void AddWindow(Draft& draft) {
  const Value x = draft.Choose([](const Value& v) {
    return HoldsFloats(v) && v.rank() >= 3 && v.rank() <= 5 && v.dims[1].fixed();
  });
  SlideOver(draft, x, draft.OneOf({"Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool"}),
            false);
}

void AddDepthwiseLayers(Draft& draft) {
  const int64_t channels = draft.OneOf<int64_t>({draft.Between(2, 40), 8 * draft.Between(1, 8)});
  const Extent width = draft.AnyExtent(4 * channels);
  const Extent height = draft.AnyExtent(channels * width.max());
  const Extents dims = {draft.Between(1, 2), channels, height, width};
  const DType dtype = draft.OneOf({DType::kFloat32, DType::kFloat16});
  if (draft.OneIn(2)) {
    const Value stored = draft.Shaped(dtype, {dims[0], height, width, channels});
    draft.Keep(Pick({"Transpose", {{"perm", std::vector<int64_t>{0, 3, 1, 2}}}}, {stored}, dtype),
               dims);
  }
  for (int layers = draft.OneOf({1, 2}); layers > 0; --layers) {
    const Value x = draft.results().empty() ? draft.Shaped(dtype, dims) : draft.results().back();
    SlideOver(draft, x, draft.OneOf({"Conv", "Conv", "MaxPool", "AveragePool"}), true);
  }
}

}  // namespace subjit::differential
