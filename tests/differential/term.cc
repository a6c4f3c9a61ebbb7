#include "tests/differential/term.h"

#include <algorithm>
#include <limits>

namespace subjit::differential {
namespace {

struct Precision {
  double unit;   // The relative error of one rounding.
  double floor;  // The absolute error of an underflow.
  double limit;  // Beyond it the value, or some sum of squares on the way, may overflow.
};

Precision PrecisionOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return {0x1p-11, 0x1p-25, 65504};
    case DType::kBFloat16:
      return {0x1p-8, 0x1p-126, 1e15};
    case DType::kFloat32:
      return {0x1p-24, 0x1p-126, 1e15};
    default:
      return {0x1p-51, 0x1p-1022, 1e15};  // The shadow is no wider, and errs as much again.
  }
}

// The relative error of adding `count` terms. Long sums are blocked, so it stops growing.
double SumError(DType dtype, int64_t count) {
  return PrecisionOf(ComputeType(dtype)).unit * static_cast<double>(std::min<int64_t>(count, 256));
}

Op CastTo(DType dtype) { return {"Cast", {{"to", int64_t{Info(dtype).onnx_code}}}}; }

Op Overall(const char* reduction) { return {reduction, {{"keepdims", int64_t{0}}}}; }

// A float64 value of the shadow.
struct Wide {
  Sketch* sketch;
  ValueId id;

  Wide Number(double value) const {
    return {sketch, sketch->Constant(Tensor::OfDoubles(DType::kFloat64, {}, {{value}}))};
  }
  template <typename... Others>
  Wide Call(const Op& op, Others... others) const {
    return {sketch, sketch->Node(op, {id, others.id...})};
  }
  Wide Abs() const { return Call({"Abs"}); }
  Wide operator+(Wide b) const { return Call({"Add"}, b); }
  Wide operator-(Wide b) const { return Call({"Sub"}, b); }
  Wide operator*(double b) const { return Call({"Mul"}, Number(b)); }
};

Wide ValueOf(const Term& x) {
  return x.exact() ? Wide{x.sketch, x.id}.Call(CastTo(DType::kFloat64)) : Wide{x.sketch, x.wide};
}

Wide BoundOf(const Term& x) {
  if (!x.exact()) return {x.sketch, x.bound};
  const Wide value = ValueOf(x);
  return value.Call({"Less"}, value).Call(CastTo(DType::kFloat64));  // Zeros of its shape.
}

Wide Largest(const Term& x) { return x.exact() ? ValueOf(x).Abs() : ValueOf(x).Abs() + BoundOf(x); }

// Its bound, and `error` of its size.
Wide Widened(const Term& x, double error) {
  return x.exact() ? Largest(x) * error : BoundOf(x) + Largest(x) * error;
}

// IEEE 754 fixes the result of one operation on such operands, whatever is fused with it.
bool RoundsOneWay(const Terms& operands) {
  return !IsNarrowFloat(operands[0].dtype) && std::ranges::all_of(operands, &Term::exact);
}

// `op` on what `shadow` makes of each float operand, and on the other operands as they are.
template <typename Shadow>
Wide OnShadows(const Op& op, const Terms& operands, Shadow shadow) {
  std::vector<ValueId> inputs;
  for (const Term& x : operands) inputs.push_back(IsFloat(x.dtype) ? shadow(x).id : x.id);
  return {operands[0].sketch, operands[0].sketch->Node(op, inputs)};
}

Term Shadowed(Term term, Wide value, Wide bound) {
  term.wide = value.id;
  term.bound = bound.id;
  return term;
}

// Adds the error of rounding the result to its dtype, and `more` relative error before that.
Term Rounded(const Term& term, Wide value, Wide bound, double more = 0) {
  const Precision precision = PrecisionOf(term.dtype);
  const Wide largest = value.Abs() + bound;
  const Wide total = bound + largest * (precision.unit + more) + value.Number(precision.floor);
  const Wide fits = largest.Call({"Less"}, value.Number(precision.limit));
  return Shadowed(
      term, value,
      fits.Call({"Where"}, total, value.Number(std::numeric_limits<double>::infinity())));
}

Term SignChange(const Op& op, const Term& x) {
  const Term result = Exact(op, {x}, x.dtype);
  return x.exact() ? result : Shadowed(result, ValueOf(x).Call(op), BoundOf(x));
}

Term AddOrSub(const Op& op, const Term& a, const Term& b) {
  const Term result = Exact(op, {a, b}, a.dtype);
  if (RoundsOneWay({a, b})) return result;
  return Rounded(result, ValueOf(a).Call(op, ValueOf(b)), BoundOf(a) + BoundOf(b));
}

}  // namespace

Term Scalar(const Term& like, double value) {
  return {like.sketch, like.sketch->Constant(Tensor::OfDoubles(like.dtype, {}, {{value}})),
          like.dtype};
}

Term Ints(const Term& like, const std::vector<int64_t>& values) {
  const Shape shape = {static_cast<int64_t>(values.size())};
  return {like.sketch, like.sketch->Constant(Tensor::OfInts(DType::kInt64, shape, values)),
          DType::kInt64};
}

Term Exact(const Op& op, const Terms& operands, DType dtype) {
  std::vector<ValueId> inputs;
  for (const Term& x : operands) inputs.push_back(x.id);
  return {operands[0].sketch, operands[0].sketch->Node(op, inputs), dtype};
}

Term Pick(const Op& op, const Terms& operands, DType dtype, const std::string& bound_op) {
  const Term result = Exact(op, operands, dtype);
  if (std::ranges::all_of(operands, &Term::exact)) return result;
  return Shadowed(
      result, OnShadows(op, operands, ValueOf),
      OnShadows({bound_op.empty() ? op.type : bound_op, op.attributes}, operands, BoundOf));
}

Term Sum(const Op& op, const Terms& operands, int64_t count) {
  const DType dtype = operands[0].dtype;
  const Term result = Exact(op, operands, dtype);
  if (!IsFloat(dtype)) return result;
  // A scatter stores, and so rounds, every partial sum.
  const double error = op.type.starts_with("Scatter")
                           ? PrecisionOf(dtype).unit * static_cast<double>(count)
                           : SumError(dtype, count);
  return Rounded(result, OnShadows(op, operands, ValueOf),
                 OnShadows(op, operands, [&](const Term& x) { return Widened(x, error); }));
}

Term Product(const Op& op, const Term& a, const Term& b, int64_t count) {
  const Term result = Exact(op, {a, b}, a.dtype);
  if (!IsFloat(a.dtype)) return result;
  Wide bound = Largest(a).Call(op, Widened(b, SumError(a.dtype, count - 1)));
  if (!a.exact()) bound = bound + BoundOf(a).Call(op, ValueOf(b).Abs());
  if (op.type == "Conv") {
    // A weight that is not finite may or may not meet the zeros of the padding.
    bound = bound + Largest(b).Call(Overall("ReduceMax")) * 0;
  }
  return Rounded(result, ValueOf(a).Call(op, ValueOf(b)), bound);
}

Term WeightedSum(const Term& weights, const Term& scores, const Term& values, int64_t count) {
  const Term sum = Product({"MatMul"}, weights, values, count);
  const auto ones = [](Wide is_so) { return is_so.Call(CastTo(DType::kFloat64)); };
  const auto is_nan = [](const Term& x) { return ValueOf(x).Call({"IsNaN"}); };
  const auto in_row = [&](const Term& x) {
    return ones(is_nan(x)).Call({"ReduceMax"}, Wide{x.sketch, Ints(x, {-1}).id});
  };
  const Wide zero = ValueOf(sum).Number(0);
  const Wide causes =
      ones(ValueOf(weights).Abs().Call({"Greater"}, zero)).Call({"MatMul"}, ones(is_nan(values))) +
      in_row(weights).Call({"Mul"}, in_row(scores));
  // Where there is no cause, the bound alone stays NaN, and nothing is compared.
  const Wide is_open = is_nan(sum).Call({"And"}, causes.Call({"Equal"}, zero));
  return Shadowed(sum, is_open.Call({"Where"}, zero, ValueOf(sum)), BoundOf(sum));
}

Term Apply(const std::string& op, const Term& x) {
  if ((op == "Sqrt" || op == "Reciprocal") && RoundsOneWay({x})) return Exact({op}, {x}, x.dtype);
  const Wide argument = ValueOf(x);
  const Wide value = argument.Call({op});
  Wide bound = BoundOf(x);
  if (!x.exact() && op != "Sin" && op != "Cos") {
    // The last term keeps a bound that is not finite so, where the function saturates.
    bound = ((argument + bound).Call({op}) - (argument - bound).Call({op})).Abs() + bound * 0;
  }
  if (op == "Reciprocal") {
    // NaN if the pole is within reach.
    bound = bound + (argument.Abs() - BoundOf(x)).Call({"Sqrt"}) * 0;
  }
  return Rounded(Exact({op}, {x}, x.dtype), value, bound, SumError(x.dtype, 8));
}

Term Cast(const Term& x, DType dtype) {
  const Term result = Exact(CastTo(dtype), {x}, dtype);
  return x.exact() ? result : Rounded(result, ValueOf(x), BoundOf(x));
}

Term WithShadow(const Term& x) { return Shadowed(x, ValueOf(x), BoundOf(x)); }

Term StandIn(const Op& op, const Terms& operands, const Term& formula) {
  Term result = formula;
  result.id = Exact(op, operands, formula.dtype).id;
  return result;
}

Term operator+(const Term& a, const Term& b) { return AddOrSub({"Add"}, a, b); }
Term operator-(const Term& a, const Term& b) { return AddOrSub({"Sub"}, a, b); }
Term operator*(const Term& a, const Term& b) {
  return RoundsOneWay({a, b}) ? Exact({"Mul"}, {a, b}, a.dtype) : Product({"Mul"}, a, b, 1);
}

Term operator/(const Term& a, const Term& b) {
  if (RoundsOneWay({a, b})) return Exact({"Div"}, {a, b}, a.dtype);
  return StandIn({"Div"}, {a, b}, a * Apply("Reciprocal", WithShadow(b)));
}

Term Abs(const Term& x) { return SignChange({"Abs"}, x); }
Term Neg(const Term& x) { return SignChange({"Neg"}, x); }

}  // namespace subjit::differential
