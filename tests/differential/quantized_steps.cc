// Products and convolutions of bytes, as quantized models have them.

#include <cstdint>
#include <vector>

#include "tests/differential/steps.h"

namespace subjit::differential {
namespace {

constexpr DType kFloat = DType::kFloat32;

DType AnyBytes(Draft& draft) { return draft.OneOf({DType::kInt8, DType::kUInt8}); }

Extent Rows(Draft& draft) {
  const auto any = [&] { return draft.OneIn(3) ? draft.Between(1, 3) : draft.Between(1, 40); };
  return draft.runs() > 1 && draft.OneIn(3) ? Extent(any(), any()) : any();
}

// A long sum is cut into blocks.
int64_t Depth(Draft& draft) {
  const bool may_be_long = draft.most_products() >= 1 << 20;
  return may_be_long && draft.OneIn(6) ? draft.Between(2000, 9000) : draft.Between(1, 90);
}

// Finite, as scales are.
Term Scales(Draft& draft, const Extents& dims) {
  const Term steps = Cast(draft.Shaped(DType::kInt8, dims), kFloat);
  return steps * Scalar(steps, 1.0 / 333);
}

Term ZeroPoints(Draft& draft, const Term& like, const Extents& dims) {
  return dims.empty() && draft.OneIn(3) ? Scalar(like, 0) : draft.Shaped(like.dtype, dims);
}

// With one scale, or with `dims` of them along `axis`.
Term Dequantized(Draft& draft, const Term& bytes, const Extents& dims = {}, int64_t axis = 0,
                 int64_t block = 0) {
  Op op = {"DequantizeLinear", {{"axis", axis}}};
  if (block > 0) op.attributes["block_size"] = block;
  Terms operands = {bytes, Scales(draft, dims)};
  if (!draft.OneIn(4)) operands.push_back(ZeroPoints(draft, bytes, dims));
  return Exact(op, operands, kFloat);
}

Term Matrix(Draft& draft, DType dtype, const Extents& dims) {
  if (draft.OneIn(2)) return draft.Shaped(dtype, dims);
  return Pick({"Transpose"}, {draft.Shaped(dtype, {dims[1], dims[0]})}, dtype);
}

// Scaling after the sum leaves out the roundings of the operands.
constexpr int kOtherRoundings = 4;

void ByteProduct(Draft& draft) {
  const Extents left = {Rows(draft), Depth(draft)};
  const Extents right = {left[1], draft.Between(1, left[1].max() > 100 ? 70 : 300)};
  const Term a = Matrix(draft, AnyBytes(draft), left);
  const Term b = Matrix(draft, AnyBytes(draft), right);
  const Extents per_column = draft.OneIn(2) ? Extents{} : Extents{right[1]};
  const Term y =
      draft.OneIn(2)
          ? Exact({"MatMulInteger"},
                  {a, b, ZeroPoints(draft, a, {}), ZeroPoints(draft, b, per_column)}, DType::kInt32)
          : Product({"MatMul"}, Dequantized(draft, a), Dequantized(draft, b, per_column, 1),
                    left[1].max() + kOtherRoundings);
  draft.Keep(y, {left[0], right[1]});
}

void ByteConvolution(Draft& draft) {
  const int64_t groups = draft.OneOf({1, 1, 1, 2, 5});
  const int64_t channels = draft.OneOf({1, 3, 4, 6, 16});
  const int64_t filters = draft.OneOf({1, 4, 9, 32, 70}) * groups;
  const int64_t taps = draft.Between(1, 3);
  const int64_t stride = draft.Between(1, 2);
  const int64_t pad = draft.Below(taps);
  const Extents image = {draft.Between(1, 2), channels * groups, taps + draft.Below(4),
                         Rows(draft).Map([&](int64_t n) { return taps + n / 4; })};
  const Term x = draft.Shaped(AnyBytes(draft), image);
  const Term w = draft.Shaped(AnyBytes(draft), {filters, channels, taps, taps});
  const Extents per_filter = draft.OneIn(2) ? Extents{} : Extents{filters};
  Op op = {
      draft.OneOf({"Conv", "ConvInteger"}),
      {{"group", groups}, {"strides", std::vector{stride, stride}}, {"pads", std::vector(4, pad)}}};
  const Term y = op.type == "Conv"
                     ? Product(op, Dequantized(draft, x), Dequantized(draft, w, per_filter),
                               channels * taps * taps + kOtherRoundings)
                     : Exact(op, {x, w, ZeroPoints(draft, x, {}), ZeroPoints(draft, w, per_filter)},
                             DType::kInt32);
  const auto windows = [&](int64_t n) { return (n + 2 * pad - taps) / stride + 1; };
  draft.Keep(y, {image[0], filters, image[2].Map(windows), image[3].Map(windows)});
}

void QuantizedWeights(Draft& draft) {
  const int64_t block = draft.OneOf({0, 0, 8, 16, 32});
  const Extents left = {Rows(draft),
                        block > 0 && draft.OneIn(2) ? block * draft.Between(1, 4) : Depth(draft)};
  const int64_t depth = left[1].max();
  const Extents right = {depth, draft.Between(1, 70)};
  const Term bytes = Matrix(draft, AnyBytes(draft), right);
  const Term w = block > 0
                     ? Dequantized(draft, bytes, {(depth + block - 1) / block, right[1]}, 0, block)
                     : Dequantized(draft, bytes, {right[1]}, 1);
  draft.Keep(Product({"MatMul"}, draft.Shaped(kFloat, left), w, depth), {left[0], right[1]});
}

// What MatMulNBits is at accuracy level 4.
void ProductInBlocks(Draft& draft) {
  const int64_t blocks = draft.Between(2, 5);
  const int64_t size = draft.OneOf({4, 8, 16, 32, 48, 256});
  const Extent rows = Rows(draft);
  const int64_t columns = draft.Between(1, 300);
  const Term a = Cast(draft.Shaped(DType::kInt8, {rows, blocks, size}), kFloat) *
                 Scales(draft, {rows, blocks, 1});
  Term codes = draft.Shaped(DType::kUInt8, {blocks, size, columns});
  if (!draft.OneIn(4))
    codes = Exact({"BitwiseAnd"}, {codes, Scalar(codes, draft.OneOf({3, 15, 15}))}, codes.dtype);
  Term w = Cast(codes, kFloat);
  if (!draft.OneIn(4)) {
    w = w - (draft.OneIn(2) ? Scalar(w, 8)
                            : Cast(draft.Shaped(DType::kUInt8, {blocks, 1, columns}), kFloat));
  }
  w = w * Scales(draft, {blocks, 1, columns});
  const auto flat = [&](const Term& x, const std::vector<int64_t>& shape) {
    return Pick({"Reshape"}, {x, Ints(x, shape)}, kFloat);
  };
  draft.Keep(Product({"MatMul"}, flat(a, {0, blocks * size}), flat(w, {blocks * size, columns}),
                     blocks * size + kOtherRoundings),
             {rows, columns});
}

}  // namespace

void AddQuantizedLayer(Draft& draft) {
  draft.AllowAnySize();
  draft.NoteUnspecified();  // ONNX Runtime lacks some of the dtypes, and saturates on AVX2.
  draft.OneOf({ByteProduct, ByteConvolution, QuantizedWeights, ProductInBlocks})(draft);
}

}  // namespace subjit::differential
