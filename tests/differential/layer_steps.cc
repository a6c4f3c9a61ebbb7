// Layers as training has them: with weights that are inputs, odd sizes and long sums.

#include <string>
#include <vector>

#include "tests/differential/along.h"
#include "tests/differential/steps.h"

namespace subjit::differential {
namespace {

Extent MaybeVarying(Draft& draft, int64_t low, int64_t high) {
  const int64_t size = draft.Between(low, high);
  return draft.runs() > 1 && draft.OneIn(4) ? Extent(size, draft.Between(low, high)) : size;
}

Term Transposed(const Term& x, const std::vector<int64_t>& order) {
  return Pick({"Transpose", {{"perm", order}}}, {x}, x.dtype);
}

// A channels-last image under a large window.
void Depthwise(Draft& draft) {
  const DType dtype = draft.OneOf({DType::kFloat32, DType::kFloat16, DType::kBFloat16});
  const int64_t channels = draft.OneOf({2, 3, 4, 8, 12});
  const int64_t taps = draft.Between(2, 7);
  const int64_t stride = draft.OneOf({1, 1, 2});
  const int64_t pad = draft.OneOf<int64_t>({0, taps / 2});
  const Extents image = {draft.Between(1, 2), taps + draft.Below(3), MaybeVarying(draft, taps, 27),
                         channels};
  const Term x = Transposed(draft.Shaped(dtype, image), {0, 3, 1, 2});
  const auto windows = [&](int64_t n) { return (n + 2 * pad - taps) / stride + 1; };
  const Extents dims = {image[0], image[1].Map(windows), image[2].Map(windows), channels};
  Op op = {draft.OneOf({"Conv", "Conv", "Conv", "MaxPool"}),
           {{"kernel_shape", std::vector{taps, taps}},
            {"strides", std::vector{stride, stride}},
            {"pads", std::vector(4, pad)}}};
  if (op.type == "Conv") op.attributes["group"] = channels;
  const Term y = op.type == "Conv"
                     ? Product(op, x, draft.Shaped(dtype, {channels, 1, taps, taps}), taps * taps)
                     : Pick(op, {x}, dtype);
  const Term last = Transposed(y, {0, 2, 3, 1});
  draft.Keep(draft.OneIn(2) ? last : last + draft.Broadcasting(dtype, dims), dims);
}

// Both gradients of a linear layer, from one that is computed.
void LinearGradients(Draft& draft) {
  const DType dtype = draft.OneOf({DType::kFloat16, DType::kBFloat16});
  const bool is_long = draft.most_products() >= 1 << 20 && draft.OneIn(4);
  const Extent rows = is_long ? Extent(8 * draft.Between(128, 600)) : MaybeVarying(draft, 9, 80);
  const Extent outputs = MaybeVarying(draft, 9, is_long ? 20 : 140);
  const Extent inputs = draft.Between(9, is_long ? 20 : 80);
  Term dy = draft.Shaped(dtype, {rows, outputs});
  if (!draft.OneIn(3)) dy = Apply("Tanh", dy * draft.Broadcasting(dtype, {rows, outputs}));
  const Term weight = draft.OneIn(2) ? draft.Shaped(dtype, {outputs, inputs})
                                     : Transposed(draft.Shaped(dtype, {inputs, outputs}), {1, 0});
  draft.Keep(Product({"MatMul"}, dy, weight, outputs.max()), {rows, inputs});
  const Term x = draft.Shaped(dtype, {rows, inputs});
  draft.Keep(Product({"MatMul"}, Transposed(dy, {1, 0}), x, rows.max()), {outputs, inputs});
}

// An image of a few channels, with a residual.
void Stem(Draft& draft) {
  const DType dtype = draft.OneOf({DType::kFloat16, DType::kBFloat16});
  const int64_t channels = draft.OneOf({3, 5, 6});
  const int64_t taps = draft.Between(1, 4);
  const int64_t filters = draft.Between(8, 40);
  const Extents image = {1, channels, draft.Between(taps, 12), MaybeVarying(draft, taps + 8, 20)};
  const Extents dims = {1, filters, image[2] + (1 - taps), image[3] + (1 - taps)};
  const Term y =
      Product({"Conv"}, draft.Shaped(dtype, image),
              draft.Shaped(dtype, {filters, channels, taps, taps}), channels * taps * taps);
  draft.Keep(y + draft.Shaped(dtype, dims), dims);
}

// Rows that are added into a table, some of them many times.
void EmbeddingGradient(Draft& draft) {
  const Extent tokens = MaybeVarying(draft, 1, 200);
  const int64_t rows = draft.Between(1, 300);
  const Extent width = draft.OneOf({32, 64, 96, 50});
  const Value table = draft.Shaped(DType::kFloat32, {rows, width});
  const Terms operands = {table, draft.Indices({tokens, 1}, rows),
                          draft.Shaped(table.dtype, {tokens, width})};
  draft.Keep(Exact({"ScatterND", {{"reduction", std::string("add")}}}, operands, table.dtype),
             table.dims);
}

// The variance of each channel, which may be small beside its mean.
void BatchStatistics(Draft& draft) {
  const Extents dims = {MaybeVarying(draft, 20, 300), draft.OneOf({7, 16, 56, 65}),
                        draft.OneOf({1, 3, 8, 130})};
  if (SizeOf(dims) > draft.most_products()) return;
  const Value input = draft.Shaped(draft.OneOf({DType::kFloat32, DType::kBFloat16}), dims);
  Term x = Cast(input, DType::kFloat32);
  if (draft.OneIn(2)) x = x + Scalar(x, 1000);
  const Along along(dims, {0, 1});
  const Term centred = x - along.Mean(x);
  draft.Keep(along.Mean(centred * centred), along.dims());
}

}  // namespace

void AddTrainingLayer(Draft& draft) {
  draft.AllowAnySize();
  draft.OneOf({Depthwise, LinearGradients, LinearGradients, Stem, EmbeddingGradient,
               BatchStatistics})(draft);
}

}  // namespace subjit::differential
