#include <vector>

#include "tests/differential/along.h"
#include "tests/differential/steps.h"

namespace subjit::differential {
namespace {

std::vector<int64_t> SomeAxes(Draft& draft, const Value& x) {
  if (!draft.OneIn(3)) return {draft.Below(x.rank())};
  std::vector<int64_t> axes = draft.Permutation(x.rank());
  axes.resize(1 + draft.Below(x.rank()));
  return axes;
}

void ReduceAlong(Draft& draft, const Value& x, const std::vector<int64_t>& axes) {
  const Along along(x.dims, axes, draft.OneIn(2));
  if (HoldsFloats(x) && draft.OneIn(8)) {
    const Term formula = along.Total(WithShadow(x) * x);
    draft.Keep(StandIn(along.op("ReduceSumSquare"), along.operands(x), formula), along.dims());
  } else if (!HoldsNumbers(x) || draft.OneIn(4)) {
    draft.Keep(draft.OneIn(2) ? along.Max(x) : along.Min(x), along.dims());
  } else if (draft.OneIn(3)) {
    if (!HoldsFloats(x)) draft.NoteUnspecified();  // The product overflows.
    draft.Keep(
        HoldsFloats(x) ? along.Mean(x) : Exact(along.op("ReduceProd"), along.operands(x), x.dtype),
        along.dims());
  } else {
    draft.Keep(along.Total(x), along.dims());
  }
}

void Reduce(Draft& draft) {
  const Value x = draft.Choose(HasAxes);
  ReduceAlong(draft, x, SomeAxes(draft, x));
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
  Terms operands = {x, scale};
  Term formula = centred / Apply("Sqrt", variance + Scalar(x, kEpsilon)) * scale;
  if (as_one_op && draft.OneIn(2)) {
    formula = formula + operands.emplace_back(draft.Shaped(x.dtype, {x.dims.back()}));
  }
  if (!as_one_op && draft.OneIn(3)) draft.Keep(variance, along.dims());
  draft.Keep(as_one_op ? StandIn({"LayerNormalization", {{"epsilon", kEpsilon}}}, operands, formula)
                       : formula,
             x.dims);
}

void ScanAlong(Draft& draft, const Value& x, int axis) {
  const Op op = {"CumSum", {{"exclusive", draft.Between(0, 1)}, {"reverse", draft.Between(0, 1)}}};
  draft.Keep(Sum(op, {x, Scalar(Ints(x, {}), axis)}, x.dims[axis].max()), x.dims);
}

void CumSum(Draft& draft) {
  const Value x = draft.Choose(HasNumberAxes);
  ScanAlong(draft, x, draft.Below(x.rank()));
}

void SortAlong(Draft& draft, const Value& x, int64_t axis) {
  Extents dims = x.dims;
  const int64_t all = dims[axis].min();
  dims[axis] =
      draft.OneIn(3) ? all : draft.Between(1, std::min(all, draft.OneOf<int64_t>({12, 40, all})));
  const Op op = {"TopK", {{"axis", axis}, {"largest", draft.Between(0, 1)}}, 2};
  const Term top = Exact(op, {x, Ints(x, {dims[axis].min()})}, x.dtype);
  draft.Keep({top.sketch, top.id + 1, DType::kInt64}, dims);
  draft.Keep(top, dims);
}

void Rank(Draft& draft) {
  const Value x = draft.Choose([](const Value& v) { return HasNumberAxes(v) && v.exact(); });
  const int64_t axis = MostlyLastAxis(draft, x);
  if (draft.OneIn(2)) return SortAlong(draft, x, axis);
  Extents dims = x.dims;
  dims[axis] = 1;
  const Op op = {draft.OneOf({"ArgMax", "ArgMin"}),
                 {{"axis", axis}, {"select_last_index", draft.Between(0, 1)}}};
  draft.Keep(Exact(op, {x}, DType::kInt64), dims);
}

}  // namespace

// A reduction's schedule follows from its length above all, and changes most often up to 300.
void AddReductionOfAnInput(Draft& draft) {
  const Extent length = draft.OneIn(2) ? Extent(draft.Between(2, 300)) : draft.AnyExtent(1);
  Extents dims = draft.AnyDims(draft.OneOf({1, 1, 2}), length.max());
  const int axis = draft.OneIn(4) ? static_cast<int>(dims.size()) : draft.Below(dims.size());
  dims.insert(dims.begin() + axis, length);
  const DType dtype = draft.OneIn(2) ? DType::kFloat32 : draft.AnyDType();
  ReduceAlong(draft, draft.Shaped(dtype, dims), {axis});
}

void AddSortOrScan(Draft& draft) {
  const Extent length = draft.OneIn(2) ? Extent(draft.Between(60, draft.OneOf({300, 1500, 12000})))
                                       : draft.AnyExtent(1);
  Extents dims = draft.AnyDims(draft.OneOf({1, 1, 2}), length.max());
  const int axis = draft.OneIn(4) ? draft.Below(dims.size()) : static_cast<int>(dims.size());
  dims.insert(dims.begin() + axis, length);
  const Value x = draft.Shaped(draft.AnyDType(), dims, /*exact=*/true);
  if (!HasNumberAxes(x)) return;
  draft.AllowAnySize();
  draft.OneIn(3) ? ScanAlong(draft, x, axis) : SortAlong(draft, x, axis);
}

void AddRowsAndColumns(Draft& draft) {
  const Value x =
      draft.Shaped(draft.OneIn(2) ? DType::kFloat32 : draft.AnyDType(), draft.AnyDims(2));
  for (const int64_t axis : draft.Permutation(2)) ReduceAlong(draft, x, {axis});
}

void AddReduction(Draft& draft) {
  draft.OneOf({Reduce, Reduce, Reduce, AnySoftmax, Normalize, CumSum, Rank})(draft);
}

}  // namespace subjit::differential
