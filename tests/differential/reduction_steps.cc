#include <cmath>
#include <limits>
#include <vector>

#include "tests/differential/steps.h"

namespace subjit::differential {
namespace {

bool HasFloatAxes(const Value& x) { return HasAxes(x) && HoldsFloats(x); }
bool HasNumberAxes(const Value& x) { return HasAxes(x) && HoldsNumbers(x); }

// Reductions along some axes of one shape.
class Along {
 public:
  Along(const Extents& dims, std::vector<int64_t> axes, bool keep_dims = true)
      : axes_(std::move(axes)), keep_dims_(keep_dims) {
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (std::ranges::count(axes_, axis) == 0) {
        dims_.push_back(dims[axis]);
        continue;
      }
      count_ *= dims[axis].max();
      if (keep_dims) dims_.emplace_back(1);
    }
  }

  const Extents& dims() const { return dims_; }
  Op op(const char* type) const { return {type, {{"keepdims", int64_t{keep_dims_}}}}; }
  Terms operands(const Term& x) const { return {x, Ints(x, axes_)}; }

  Term Total(const Term& x) const { return Sum(op("ReduceSum"), operands(x), count_); }
  Term Mean(const Term& x) const { return Sum(op("ReduceMean"), operands(x), count_ + 2); }
  Term Max(const Term& x) const { return Pick(op("ReduceMax"), operands(x), x.dtype); }
  Term Min(const Term& x) const { return Pick(op("ReduceMin"), operands(x), x.dtype, "ReduceMax"); }

 private:
  std::vector<int64_t> axes_;
  bool keep_dims_;
  Extents dims_;
  int64_t count_ = 1;
};

int64_t MostlyLastAxis(Draft& draft, const Value& x) {
  return draft.OneIn(2) ? x.rank() - 1 : draft.Below(x.rank());
}

std::vector<int64_t> SomeAxes(Draft& draft, const Value& x) {
  if (draft.OneIn(2)) return {MostlyLastAxis(draft, x)};
  std::vector<int64_t> axes = draft.Permutation(x.rank());
  axes.resize(1 + draft.Below(x.rank()));
  return axes;
}

void Reduce(Draft& draft) {
  const Value x = draft.Choose(HasAxes);
  const std::vector<int64_t> axes = SomeAxes(draft, x);
  const Along along(x.dims, axes, draft.OneIn(2));
  if (!HoldsNumbers(x) || draft.OneIn(3)) {
    draft.Keep(draft.OneIn(2) ? along.Max(x) : along.Min(x), along.dims());
  } else if (draft.OneIn(3)) {
    draft.Keep(
        HoldsFloats(x) ? along.Mean(x) : Exact(along.op("ReduceProd"), along.operands(x), x.dtype),
        along.dims());
  } else {
    draft.Keep(along.Total(x), along.dims());
  }
}

Term Softmax(const Term& x, const Extents& dims, int64_t axis, bool as_one_op) {
  const Along along(dims, {axis});
  const Term e = Apply("Exp", x - along.Max(x));
  const Term formula = e / along.Total(e);
  return as_one_op ? StandIn({"Softmax", {{"axis", axis}}}, {x}, formula) : formula;
}

void AnySoftmax(Draft& draft) {
  const Value x = draft.Choose(HasFloatAxes);
  const int64_t axis = MostlyLastAxis(draft, x);
  if (!draft.OneIn(4)) return draft.Keep(Softmax(x, x.dims, axis, draft.OneIn(2)), x.dims);
  const Along along(x.dims, {axis});
  const Term shifted = x - along.Max(x);
  const Term formula = shifted - Apply("Log", along.Total(Apply("Exp", shifted)));
  draft.Keep(StandIn({"LogSoftmax", {{"axis", axis}}}, {x}, formula), x.dims);
}

// Layer, RMS, instance and batch normalization, by which axes and whether it centres.
void Normalize(Draft& draft) {
  constexpr float kEpsilon = 0x1p-6;
  const Value x = draft.Choose(HasFloatAxes);
  const bool as_one_op = x.dtype != DType::kFloat64 && draft.OneIn(3);  // It works in float32.
  const Along along(x.dims, as_one_op ? std::vector<int64_t>{x.rank() - 1} : SomeAxes(draft, x));
  const Term centred = as_one_op || draft.OneIn(2) ? x - along.Mean(x) : Term(x);
  const Term variance = along.Mean(centred * centred);
  const Term scale =
      as_one_op ? draft.Shaped(x.dtype, {x.dims.back()}) : draft.Broadcasting(x.dtype, x.dims);
  const Term formula = centred / Apply("Sqrt", variance + Scalar(x, kEpsilon)) * scale;
  if (!as_one_op && draft.OneIn(3)) draft.Keep(variance, along.dims());
  draft.Keep(as_one_op
                 ? StandIn({"LayerNormalization", {{"epsilon", kEpsilon}}}, {x, scale}, formula)
                 : formula,
             x.dims);
}

void CumSum(Draft& draft) {
  const Value x = draft.Choose(HasNumberAxes);
  const int axis = draft.Below(x.rank());
  const Op op = {"CumSum", {{"exclusive", draft.Between(0, 1)}, {"reverse", draft.Between(0, 1)}}};
  draft.Keep(Sum(op, {x, Scalar(Ints(x, {}), axis)}, x.dims[axis].max()), x.dims);
}

void Rank(Draft& draft) {
  const Value x = draft.Choose([](const Value& v) { return HasNumberAxes(v) && v.exact(); });
  const int64_t axis = MostlyLastAxis(draft, x);
  Extents dims = x.dims;
  if (draft.OneIn(2)) {
    dims[axis] = 1;
    const Op op = {draft.OneOf({"ArgMax", "ArgMin"}),
                   {{"axis", axis}, {"select_last_index", draft.Between(0, 1)}}};
    return draft.Keep(Exact(op, {x}, DType::kInt64), dims);
  }
  dims[axis] = draft.Between(
      1, dims[axis].max() > 300 ? std::min<int64_t>(dims[axis].min(), 40) : dims[axis].min());
  const Op op = {"TopK", {{"axis", axis}, {"largest", draft.Between(0, 1)}}, 2};
  const Term top = Exact(op, {x, Ints(x, {dims[axis].min()})}, x.dtype);
  draft.Keep({top.sketch, top.id + 1, DType::kInt64}, dims);
  draft.Keep(top, dims);
}

// Contractions.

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

// A softmax of the scores on and below a diagonal. Its shadow has a finite stand-in for -inf.
Term CausalSoftmax(Draft& draft, const Term& scores, const Extents& dims) {
  const auto last = static_cast<int64_t>(dims.size()) - 1;
  const Term size = Exact({"Shape", {{"start", int64_t{-2}}}}, {scores}, DType::kInt64);
  const Term all = Exact({"Expand"}, {Cast(Scalar(size, 1), DType::kBool), size}, DType::kBool);
  const Term mask = Exact({"Trilu", {{"upper", int64_t{0}}}},
                          {all, Scalar(size, draft.OneOf({0, 0, 5}))}, DType::kBool);
  const bool additive = draft.OneIn(2);
  const auto masked = [&](double hidden) {
    const Term kept = additive ? Scalar(scores, 0) : scores;
    const Term chosen = Pick({"Where"}, {mask, kept, Scalar(scores, hidden)}, scores.dtype);
    return additive ? scores + chosen : chosen;
  };
  const Term formula =
      Softmax(masked(scores.dtype == DType::kFloat16 ? -3e4 : -1e14), dims, last, true);
  return StandIn({"Softmax"}, {masked(-std::numeric_limits<double>::infinity())}, formula);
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
  const Term p =
      draft.OneIn(3) ? CausalSoftmax(draft, s, scores) : Softmax(s, scores, last, !draft.OneIn(4));
  draft.Keep(Product({"MatMul"}, p, Matrix(draft, q.dtype, values), scores[last].max()), q.dims);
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

// Convolutions and pools, in one to three dimensions.
void Window(Draft& draft) {
  const Value x = draft.Choose([&](const Value& v) {
    return HoldsFloats(v) && v.rank() >= 3 && v.rank() <= 5 && v.dims[1].fixed() &&
           SizeOf(v.dims) < draft.most_products() / 64;
  });
  const std::string type = draft.OneOf({"Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool"});
  const bool transposed = type == "ConvTranspose";
  const size_t spatial = x.dims.size() - 2;
  const bool usual = draft.OneIn(3);  // Three wide, in steps of one.
  std::vector<int64_t> kernel;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<int64_t> pads(2 * spatial);
  Extents dims = x.dims;
  for (size_t i = 0; i < spatial; ++i) {
    const int64_t room = dims[i + 2].min();
    const int64_t size =
        kernel.emplace_back(std::min(room, usual ? 3 : draft.Between(1, spatial < 3 ? 5 : 3)));
    const int64_t stride = strides.emplace_back(usual ? 1 : draft.OneOf({1, 1, 2, 3}));
    const int64_t span =
        (size - 1) * dilations.emplace_back(room > 2 * size && draft.OneIn(4) ? 2 : 1) + 1;
    pads[i] = draft.Between(0, size - 1);
    pads[i + spatial] = draft.Between(0, size - 1);
    const int64_t padding = pads[i] + pads[i + spatial];
    dims[i + 2] = dims[i + 2].Map([&](int64_t n) {
      return transposed ? (n - 1) * stride + span - padding : (n + padding - span) / stride + 1;
    });
  }
  Op op = {
      type,
      {{"kernel_shape", kernel}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}}};
  const int64_t window = ElementCount(kernel);
  if (type == "MaxPool") return draft.Keep(Pick(op, {x}, x.dtype), dims);
  if (type == "AveragePool") return draft.Keep(Sum(op, {x}, window + 2), dims);

  const int64_t channels = x.dims[1].min();
  const int64_t groups = draft.OneOf<int64_t>({1, 1, channels, channels % 2 == 0 ? 2 : 1});
  const int64_t per_group = draft.Between(1, groups > 2 ? 2 : draft.OneOf({20, 20, 70}));
  op.attributes["group"] = groups;
  dims[1] = groups * per_group;
  Extents weight = transposed ? Extents{channels, per_group} : Extents{dims[1], channels / groups};
  weight.insert(weight.end(), kernel.begin(), kernel.end());
  draft.Keep(Product(op, x, draft.Shaped(x.dtype, weight), window * channels / groups), dims);
}

// A convolution with enough channels and tiles for Winograd's method.
void WideConvolution(Draft& draft) {
  const Extent height = draft.OneIn(3) ? Extent(draft.Between(9, 14), 7) : draft.Between(7, 14);
  Extents dims = {draft.Between(1, 2), draft.Between(32, 35), height, draft.Between(15, 23)};
  const Term x = draft.Shaped(DType::kFloat32, dims);
  const int64_t count = 9 * dims[1].max();
  const Extents weight = {draft.Between(32, 49), dims[1], 3, 3};
  std::vector<int64_t> pads(4);
  for (size_t i = 0; i < pads.size(); ++i) {
    pads[i] = draft.OneOf({0, 1, 1, 2});
    dims[2 + i % 2] = dims[2 + i % 2] + (pads[i] - 1);
  }
  dims[1] = weight[0];
  const Op op = {"Conv", {{"kernel_shape", std::vector<int64_t>{3, 3}}, {"pads", pads}}};
  Term y = Product(op, x, draft.Shaped(DType::kFloat32, weight), count);
  if (draft.OneIn(2)) y = y + draft.Broadcasting(y.dtype, dims);
  draft.Keep(y, dims);
}

}  // namespace

void AddReduction(Draft& draft) {
  draft.OneOf({Reduce, Reduce, Reduce, AnySoftmax, Normalize, CumSum, Rank})(draft);
}

void AddContraction(Draft& draft) {
  if (draft.OneIn(10)) return draft.OneOf({Vacuous, ByteProduct})(draft);
  if (draft.Fits(30000) && draft.OneIn(8)) return WideConvolution(draft);
  draft.OneOf({MatMul, MatMul, Projections, MatMulFromLeft, Attention, Window, Window})(draft);
}

}  // namespace subjit::differential
