#include <numbers>
#include <utility>

#include "tests/differential/steps.h"

namespace subjit::differential {
namespace {

// x and something that broadcasts to it, in either order.
Terms PairWith(Draft& draft, const Value& x, bool exact = false) {
  Terms pair = {x, draft.Broadcasting(x.dtype, x.dims, exact)};
  if (draft.OneIn(2)) std::swap(pair[0], pair[1]);
  return pair;
}

Term AwayFromZero(const Term& x) { return Abs(x) + Scalar(x, 0.5); }

void Elementary(Draft& draft) {
  const Value x = draft.Choose(HoldsFloats);
  if (draft.OneIn(3)) {
    draft.Keep(Apply(draft.OneOf({"Sqrt", "Log", "Reciprocal"}), AwayFromZero(x)), x.dims);
  } else {
    draft.Keep(Apply(draft.OneOf({"Exp", "Exp", "Tanh", "Tanh", "Sigmoid", "Sigmoid", "Erf", "Sin",
                                  "Cos", "Atan", "Asinh", "Sinh"}),
                     x),
               x.dims);
  }
}

Term Gelu(const Term& x) {
  const Term erf = Apply("Erf", x * Scalar(x, std::numbers::sqrt2 / 2));
  return x * (erf + Scalar(x, 1)) * Scalar(x, 0.5);
}

void Activation(Draft& draft) {
  const Value x = draft.Choose(HoldsFloats);
  switch (draft.Below(4)) {
    case 0:
      return draft.Keep(draft.OneIn(2) ? Gelu(x) : StandIn({"Gelu"}, {x}, Gelu(WithShadow(x))),
                        x.dims);
    case 1:
      return draft.Keep(x * Apply("Sigmoid", x), x.dims);
    case 2:
      return draft.Keep(StandIn({"Pow"}, {x, Scalar(x, 3)}, WithShadow(x) * x * x), x.dims);
    default:
      return draft.Keep(StandIn({"Relu"}, {x}, Pick({"Max"}, {x, Scalar(x, 0)}, x.dtype)), x.dims);
  }
}

void Arithmetic(Draft& draft) {
  const Value x = draft.Choose(HoldsNumbers);
  const Terms pair = PairWith(draft, x);
  const Term& a = pair[0];
  const Term& b = pair[1];
  switch (draft.Below(8)) {
    case 0:
    case 1:
      return draft.Keep(a + b, x.dims);
    case 2:
      return draft.Keep(a - b, x.dims);
    case 3:
    case 4:
      return draft.Keep(a * b, x.dims);
    case 5:
      if (!IsFloat(x.dtype)) draft.NoteUnspecified();
      return draft.Keep(a / (IsFloat(x.dtype) ? AwayFromZero(b) : b), x.dims);
    case 6:
      return draft.Keep(Pick({draft.OneOf({"Max", "Min"})}, pair, x.dtype, "Max"), x.dims);
    default:
      return draft.Keep(draft.OneIn(2) || IsUnsigned(x.dtype) ? Abs(x) : Neg(x), x.dims);
  }
}

Op JumpingOp(Draft& draft, DType dtype) {
  if (dtype == DType::kBool) return {draft.OneOf({"And", "Or", "Xor", "Not", "Equal"})};
  if (draft.OneIn(3)) return {draft.OneOf({"Equal", "Less", "LessOrEqual", "Greater"})};
  if (draft.OneIn(4)) return {"Mod", {{"fmod", int64_t{IsFloat(dtype) || draft.OneIn(2)}}}};
  if (IsFloat(dtype)) return {draft.OneOf({"Floor", "Ceil", "Round", "Sign"})};
  if (IsUnsigned(dtype) && draft.OneIn(3)) {
    return {"BitShift", {{"direction", draft.OneOf({"LEFT", "RIGHT"})}}};
  }
  return {draft.OneOf({"BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot", "Sign"})};
}

// What jumps would turn a rounding error into any difference at all, so it gets exact operands.
void Jump(Draft& draft) {
  const Value x = draft.Choose(&Value::exact);
  const Op op = JumpingOp(draft, x.dtype);
  auto is_one_of = [&](std::initializer_list<const char*> types) {
    return std::ranges::find(types, op.type) != types.end();
  };
  if (is_one_of({"Mod", "BitShift"})) draft.NoteUnspecified();
  const bool unary = is_one_of({"Not", "BitwiseNot", "Floor", "Ceil", "Round", "Sign"});
  const bool compares = is_one_of({"Equal", "Less", "LessOrEqual", "Greater"});
  const Terms operands = unary ? Terms{x} : PairWith(draft, x, /*exact=*/true);
  draft.Keep(Exact(op, operands, compares ? DType::kBool : x.dtype), x.dims);
}

// The bits, or a mask as dropout makes of them, which a float's steps can go on with.
void Draw(Draft& draft) {
  const Value x = draft.Choose(&Value::exact);
  const DType dtype = draft.OneOf({DType::kInt64, DType::kUInt64});
  const Terms operands = {draft.Broadcasting(dtype, x.dims, /*exact=*/true), Cast(x, dtype)};
  const Term bits = Exact({.type = "RandomBits", .domain = "subjit"}, operands, dtype);
  draft.NoteUnspecified();
  if (!IsFloat(x.dtype)) return draft.Keep(bits, x.dims);
  const Term word = Cast(bits, DType::kInt32);
  draft.Keep(x * Cast(Exact({"Less"}, {word, Scalar(word, 0)}, DType::kBool), x.dtype), x.dims);
}

void Where(Draft& draft) {
  const Value x = draft.Choose(IsAnything);
  Terms operands = PairWith(draft, x);
  operands.insert(operands.begin(), draft.Broadcasting(DType::kBool, x.dims));
  draft.Keep(Pick({"Where"}, operands, x.dtype), x.dims);
}

void Convert(Draft& draft) {
  const Value x = draft.Choose(IsAnything);
  DType dtype = draft.AnyDType();
  while (!x.exact() && !IsFloat(dtype)) dtype = draft.AnyDType();
  if (IsFloat(x.dtype) && IsInteger(dtype)) draft.NoteUnspecified();
  draft.Keep(Cast(x, dtype), x.dims);
}

}  // namespace

void AddElementwise(Draft& draft) {
  if (draft.OneIn(32)) return Draw(draft);
  draft.OneOf({Elementary, Activation, Arithmetic, Arithmetic, Arithmetic, Jump, Where, Convert})(
      draft);
}

}  // namespace subjit::differential
