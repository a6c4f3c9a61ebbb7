#include <cmath>
#include <vector>

#include "tests/differential/along.h"
#include "tests/differential/steps.h"

namespace subjit::differential {
namespace {

// A matrix of these dims, which is stored transposed at times.
Term Matrix(Draft& draft, DType dtype, Extents dims) {
  if (!draft.OneIn(3)) return draft.Shaped(dtype, dims);
  std::vector<int64_t> order = draft.Permutation(static_cast<int>(dims.size()));
  Extents stored = dims;
  for (size_t axis = 0; axis < dims.size(); ++axis) stored[order[axis]] = dims[axis];
  return Pick({"Transpose", {{"perm", order}}}, {draft.Shaped(dtype, stored)}, dtype);
}

Extent Columns(Draft& draft, const Extents& left) {
  const int64_t depth = left.back().max();
  const Extent columns = draft.AnyExtent(std::max(SizeOf(left) / depth, depth));
  return columns.Map(
      [&](int64_t n) { return std::min(n, draft.most_products() / SizeOf(left) + 1); });
}

Term Prologue(Draft& draft, DType dtype, Extents dims) {
  std::vector<int64_t> pads(4);
  for (int i = 0; i < 4; ++i) {
    if (!draft.OneIn(4)) continue;
    pads[i] = draft.Between(0, std::min<int64_t>(dims[i % 2].min() - 1, 4));
    dims[i % 2] = dims[i % 2] + -pads[i];
  }
  Term x = Cast(Matrix(draft, DType::kInt8, dims), dtype);
  if (draft.OneIn(2)) x = x * draft.Broadcasting(dtype, dims);
  return Pick({"Pad"}, {x, Ints(x, pads)}, dtype);
}

void MatMul(Draft& draft) {
  const Value x = draft.Choose([](const Value& v) {
    return HasAxes(v) && (HoldsFloats(v) || subjit::SizeOf(v.dtype) >= 4);
  });
  const Extent depth = x.dims.back();
  Extents dims = x.dims;
  dims.back() = Columns(draft, x.dims);
  Extents right = {depth, dims.back()};
  for (int axis = x.rank() - 3; axis >= 0 && draft.OneIn(2); --axis) {
    right.insert(right.begin(), draft.OneIn(4) ? 1 : x.dims[axis]);
  }
  if (SizeOf(right) > draft.most_products() / 4) return;
  Term y = Product({"MatMul"}, x, Matrix(draft, x.dtype, right), depth.max());
  if (draft.OneIn(2)) y = y + draft.Broadcasting(x.dtype, dims);
  if (HoldsFloats(x) && draft.OneIn(3)) y = Apply(draft.OneOf({"Tanh", "Erf"}), y);
  draft.Keep(y, dims);
}

// Products that share their left operand, like the projections of an attention layer.
void Projections(Draft& draft) {
  const Value x = draft.Choose(HasFloatAxes);
  Extents dims = x.dims;
  dims.back() = Columns(draft, x.dims);
  const Extents right = {x.dims.back(), dims.back()};
  if (SizeOf(right) > draft.most_products() / 4) return;
  for (int count = draft.OneOf({2, 3, 5}); count > 0; --count) {
    Term y = Product({"MatMul"}, x, draft.Shaped(x.dtype, right), right[0].max());
    if (draft.OneIn(2)) y = y + draft.Broadcasting(x.dtype, dims);
    draft.Keep(y, dims);
  }
}

void ByteProduct(Draft& draft) {
  const auto any_bytes = [&] { return draft.OneOf({DType::kInt8, DType::kUInt8}); };
  const Value x = draft.Choose([](const Value& v) { return v.rank() >= 2 && v.exact(); });
  Extents dims = x.dims;
  dims.back() = Columns(draft, x.dims);
  const Extents right = {x.dims.back(), dims.back()};
  if (SizeOf(right) > draft.most_products() / 4) return;
  if (HoldsFloats(x)) draft.NoteUnspecified();
  Terms operands = {Cast(x, any_bytes()), Matrix(draft, any_bytes(), right)};
  for (int i = 0; i < 2 && draft.OneIn(2); ++i)
    operands.push_back(draft.Shaped(operands[i].dtype, {}));
  draft.Keep(Exact({"MatMulInteger"}, operands, DType::kInt32), dims);
}

// The value is on the right, and may be a vector.
void MatMulFromLeft(Draft& draft) {
  const Value x = draft.Choose(HasFloatAxes);
  Extents dims = x.dims;
  Extent& rows = dims[std::max(x.rank() - 2, 0)];
  const Extent depth = rows;
  rows = Columns(draft, {SizeOf(x.dims) / depth.max() + 1, depth});
  draft.Keep(Product({"MatMul"}, Matrix(draft, x.dtype, {rows, depth}), x, depth.max()), dims);
}

void Attention(Draft& draft) {
  const Value q = draft.Choose([](const Value& v) { return HoldsFloats(v) && v.rank() >= 2; });
  const int last = q.rank() - 1;
  Extents scores = q.dims;
  scores[last] = Columns(draft, q.dims);
  Extents keys = scores;
  keys[last - 1] = q.dims[last];
  Extents values = q.dims;
  values[last - 1] = scores[last];
  if (SizeOf(keys) > draft.most_products() / 4) return;

  const int64_t depth = q.dims[last].max();
  Term s = Product({"MatMul"}, q, Matrix(draft, q.dtype, keys), depth) *
           Scalar(q, 1 / std::sqrt(static_cast<double>(depth)));
  if (draft.OneIn(2)) s = s + draft.Broadcasting(q.dtype, scores);
  if (draft.OneIn(3)) {
    s = Pick({"Where"}, {draft.Broadcasting(DType::kBool, scores), s, Scalar(s, -64)}, q.dtype);
  }
  const Term p = Softmax(s, scores, last, !draft.OneIn(4));
  draft.Keep(WeightedSum(p, s, Matrix(draft, q.dtype, values), scores[last].max()), q.dims);
}

// Sums and products of no elements.
void Vacuous(Draft& draft) {
  const Value x = draft.Choose(HasFloatAxes);
  const Extent depth = draft.OneIn(2) ? Extent(0) : Extent(0, 3);
  Extents left = x.dims;
  left.back() = depth;
  const Term empty = draft.Shaped(x.dtype, left);
  draft.Keep(x + (draft.OneIn(2) ? Along(left, {x.rank() - 1}).Total(empty)
                                 : Product({"MatMul"}, empty,
                                           draft.Shaped(x.dtype, {depth, x.dims.back()}), 3)),
             x.dims);
}

}  // namespace

void AddProductWithPrologues(Draft& draft) {
  const DType dtype =
      draft.OneOf({DType::kFloat32, DType::kFloat32, DType::kFloat16, DType::kInt32});
  const Extents left = {draft.AnyExtent(64), draft.Between(1, 64)};
  const Extents right = {left[1], draft.Between(1, 70)};
  const Term a = draft.OneIn(2) ? Prologue(draft, dtype, left) : Matrix(draft, dtype, left);
  draft.Keep(Product({"MatMul"}, a, Prologue(draft, dtype, right), left[1].max()),
             {left[0], right[1]});
}

void AddProduct(Draft& draft) {
  if (draft.OneIn(8)) return draft.OneOf({Vacuous, ByteProduct})(draft);
  draft.OneOf({MatMul, MatMul, MatMul, Projections, MatMulFromLeft, Attention})(draft);
}

}  // namespace subjit::differential
