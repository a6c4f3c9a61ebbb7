// Arithmetic, comparisons, logic and casts.

#include <cmath>
#include <limits>
#include <optional>

#include "compiler/ops/onnx/coded.h"
#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/op_context.h"

namespace subjit::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Before opset 7 the second operand could be lined up with any axis of the first.
Value SecondOperand(OpContext& op) {
  const Value a = op.Input(0);
  const Value b = op.Input(1);
  if (op.opset() >= 7 || !op.Flag("broadcast") || !op.Has("axis") || b.size() == 1) return b;
  const int axis = op.Axis(op.Int("axis"), a.rank());
  return Broadcast(b, a.dims(), AxisRange(axis, axis + b.rank()));
}

template <Fn kFn>
Value Unary(OpContext& op) {
  return Apply(kFn, {op.Input(0)});
}

template <Fn kFn>
Value Binary(OpContext& op) {
  return Apply(kFn, {op.Input(0), SecondOperand(op)});
}

template <Fn kFn>
Value Swapped(OpContext& op) {
  return Apply(kFn, {SecondOperand(op), op.Input(0)});
}

Value CombineInputs(OpContext& op, Fn fn) {
  Value result = op.WideInput(0);
  for (int i = 1; i < op.input_count(); ++i) result = Apply(fn, {result, op.WideInput(i)});
  return result;
}

template <Fn kFn>
Value Variadic(OpContext& op) {
  return op.Narrow(CombineInputs(op, kFn));
}

Value BuildMean(OpContext& op) { return op.Narrow(CombineInputs(op, Fn::kAdd) / op.input_count()); }

Value BuildBitCast(OpContext& op) {
  const Value x = op.Input(0);
  const DType to = op.DTypeAttribute("to");
  if (Info(to).bits != Info(x.dtype()).bits) {
    return op.Invalid(Name(x.dtype()), " and ", Name(to), " differ in size");
  }
  if (to == x.dtype() || to == DType::kBool || x.dtype() == DType::kBool) return Cast(x, to);
  if (IsNarrowFloat(to) || IsNarrowFloat(x.dtype())) {
    return op.Unsupported(
        "the bits of 16-bit floats are not kept, as they are computed in float32");
  }
  return Bitcast(x, to);
}

Value BuildBitShift(OpContext& op) {
  if (!op.Has("direction")) return op.Invalid("the attribute \"direction\" is missing");
  const bool is_left = op.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return Apply(is_left ? Fn::kShl : Fn::kShr, {op.Input(0), op.Input(1)});
}

Value BuildCast(OpContext& op) { return Convert(op, op.Input(0), op.DTypeAttribute("to")); }

Value BuildCastLike(OpContext& op) {
  if (op.is_differentiated() && IsCoded(op.Input(1).dtype()) && IsFloat(op.Input(0).dtype()))
    return op.Unsupported("a conversion to ", Name(op.Input(1).dtype()), " has no gradient");
  return Convert(op, op.Input(0), op.Input(1).dtype());
}

Value BuildIsInf(OpContext& op) {
  const Value x = op.Input(0);
  const bool positive = op.Flag("detect_positive", true);
  const bool negative = op.Flag("detect_negative", true);
  if (!positive && !negative) return op.builder().Full(DType::kBool, x.dims(), 0);
  return Equal(positive && negative ? Abs(x) : x, positive ? kInfinity : -kInfinity);
}

Value BuildIsNaN(OpContext& op) { return IsNan(op.Input(0)); }

Value BuildMod(OpContext& op) {
  const Value divisor = op.Input(1);
  const Value rest = op.Input(0) % divisor;
  if (op.Flag("fmod") || IsUnsigned(rest.dtype())) return rest;
  return Select(Select(divisor < 0, rest > 0, rest < 0), rest + divisor, rest);
}

// Square and multiply, wrapping. The steps fold away if the exponent is known.
Value IntegerPower(Value base, Value exponent) {
  const Value one = base.builder().Full(base.dtype(), base.dims(), 1);
  Value result = one;
  Value square = base;
  for (int bit = 0; bit < 8 * SizeOf(exponent.dtype()); ++bit) {
    const Value is_clear = Equal(Apply(Fn::kShr, {exponent, bit}) & 1, 0);
    result = Select(is_clear, result, result * square);
    square = square * square;
  }
  // A negative power truncates to 0, but for 1 and -1, whose sign the lowest bit has settled.
  return Select(exponent < 0, Select(Equal(Abs(base), 1), result, 0), result);
}

// The powers that cheaper operations give, with pow's results for zeros, infinities and NaN.
std::optional<Value> SimplePower(Value x, double exponent) {
  if (exponent == 0) return x.builder().Full(x.dtype(), x.dims(), 1);
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (exponent == 4) return (x * x) * (x * x);
  if (exponent == -1) return 1 / x;
  if (exponent == -2) return (1 / x) * (1 / x);
  if (exponent != 0.5 && exponent != -0.5) return std::nullopt;
  const Value root = Select(Equal(x, -kInfinity), kInfinity, Abs(Sqrt(x)));
  return exponent > 0 ? root : 1 / root;
}

// An integer to a float's power, truncated.
Value TruncatedPower(Value base, Value exponent) {
  const Value y = Cast(exponent, DType::kFloat64);
  const Value power = Pow(Cast(base, DType::kFloat64), y);
  // A whole power is rounded, lest an error in the last place be truncated to the integer below.
  const Value is_whole = Equal(Abs(Floor(y)), y);
  const Value result = Cast(Select(is_whole, Round(power), power), base.dtype());
  if (SizeOf(base.dtype()) < 8) return result;
  // A double cannot hold every 64-bit integer, but it shows whether the exact power has wrapped.
  const Value exact = IntegerPower(base, Cast(y, DType::kUInt8));
  const Value fits = Abs(Cast(exact, DType::kFloat64) - power) < Abs(power) * 0.25;
  return Select(is_whole & fits, exact, result);
}

// A float to an integer's power that float32 may not hold. Even a double may lose its lowest bit,
// which decides the sign.
Value LargePower(Value base, Value exponent) {
  const Value x = Cast(base, DType::kFloat64);
  const Value magnitude = Pow(Abs(x), Cast(exponent, DType::kFloat64));
  return Select(Equal(exponent & 1, 1) & (Bitcast(x, DType::kInt64) < 0), -magnitude, magnitude);
}

Value BuildPow(OpContext& op) {
  constexpr double kLargestExactInFloat32 = 1 << 24;
  const Value base = op.WideInput(0);
  const Value exponent = SecondOperand(op);
  const bool is_whole = IsInteger(exponent.dtype());
  if (IsInteger(base.dtype())) {
    return is_whole ? IntegerPower(base, exponent) : TruncatedPower(base, exponent);
  }
  const std::optional<double> known = op.FixedScalar(1);
  if (known) {
    if (const std::optional<Value> power = SimplePower(base, *known)) {
      return op.Narrow(
          Broadcast(*power, BroadcastDims(base.dims(), exponent.dims()).value_or(Dims())));
    }
  }
  if (is_whole &&
      (known ? std::abs(*known) > kLargestExactInFloat32 : SizeOf(exponent.dtype()) > 2)) {
    return op.Narrow(LargePower(base, exponent));
  }
  const DType dtype = exponent.dtype() == DType::kFloat64 ? DType::kFloat64 : base.dtype();
  return op.Narrow(Pow(Cast(base, dtype), Cast(exponent, dtype)));
}

Value BuildReciprocal(OpContext& op) { return 1 / op.Input(0); }

Value BuildSign(OpContext& op) {
  const Value x = op.Input(0);
  // Floor keeps zeros and NaN, and has no slope.
  return Select(x > 0, 1,
                Select(x < 0, -1, op.is_differentiated() && IsFloat(x.dtype()) ? Floor(x) : x));
}

Value BuildWhere(OpContext& op) { return Select(op.Input(0), op.Input(1), op.Input(2)); }

// The row of an op that is one elementwise function.
template <Fn kFn>
constexpr OpInfo Plain(const char* name, int since, DTypeSet dtypes = Info(kFn).dtypes) {
  constexpr int kArity = Info(kFn).arity;
  return {name, Since(since), {kArity, kArity}, dtypes, kArity == 1 ? Unary<kFn> : Binary<kFn>};
}

constexpr OpInfo kOps[] = {
    Plain<Fn::kAbs>("Abs", 6),
    Plain<Fn::kAcos>("Acos", 7),
    Plain<Fn::kAcosh>("Acosh", 9),
    Plain<Fn::kAdd>("Add", 6),
    Plain<Fn::kAnd>("And", 1, kBools),
    Plain<Fn::kAsin>("Asin", 7),
    Plain<Fn::kAsinh>("Asinh", 9),
    Plain<Fn::kAtan>("Atan", 7),
    Plain<Fn::kAtanh>("Atanh", 9),
    Plain<Fn::kAnd>("BitwiseAnd", 18, kIntegers),
    Plain<Fn::kNot>("BitwiseNot", 18, kIntegers),
    Plain<Fn::kOr>("BitwiseOr", 18, kIntegers),
    Plain<Fn::kXor>("BitwiseXor", 18, kIntegers),
    Plain<Fn::kCeil>("Ceil", 6),
    Plain<Fn::kCos>("Cos", 7),
    Plain<Fn::kCosh>("Cosh", 9),
    Plain<Fn::kDiv>("Div", 6),
    Plain<Fn::kEqual>("Equal", 1),
    Plain<Fn::kErf>("Erf", 9),
    Plain<Fn::kExp>("Exp", 6),
    Plain<Fn::kFloor>("Floor", 6),
    Plain<Fn::kLess>("Less", 1),
    Plain<Fn::kLessEqual>("LessOrEqual", 12),
    Plain<Fn::kLog>("Log", 6),
    Plain<Fn::kMul>("Mul", 6),
    Plain<Fn::kNeg>("Neg", 6),
    Plain<Fn::kNot>("Not", 1, kBools),
    Plain<Fn::kOr>("Or", 1, kBools),
    Plain<Fn::kRound>("Round", 11),
    Plain<Fn::kSigmoid>("Sigmoid", 6),
    Plain<Fn::kSin>("Sin", 7),
    Plain<Fn::kSinh>("Sinh", 9),
    Plain<Fn::kSqrt>("Sqrt", 6),
    Plain<Fn::kSub>("Sub", 6),
    Plain<Fn::kTan>("Tan", 7),
    Plain<Fn::kTanh>("Tanh", 6),
    Plain<Fn::kXor>("Xor", 1, kBools),

    {"BitCast", Since(26), {1, 1}, kStorable, BuildBitCast},
    {"BitShift", Since(11), {2, 2}, kIntegers, BuildBitShift, {.better_known = Inputs(1)}},
    {"Cast", Since(6), {1, 1}, kStorable, BuildCast},
    {"CastLike", Since(15), {2, 2}, kStorable, BuildCastLike, {.shape_only = Inputs(1)}},
    {"Greater", Since(1), {2, 2}, kNumbers, Swapped<Fn::kLess>},
    {"GreaterOrEqual", Since(12), {2, 2}, kNumbers, Swapped<Fn::kLessEqual>},
    {"IsInf", Since(10), {1, 1}, kFloats, BuildIsInf},
    {"IsNaN", Since(9), {1, 1}, kFloats, BuildIsNaN},
    {"Max", Since(6), {1, kAnyNumber}, kNumbers, Variadic<Fn::kMax>},
    {"Mean", Since(6), {1, kAnyNumber}, kFloats, BuildMean},
    {"Min", Since(6), {1, kAnyNumber}, kNumbers, Variadic<Fn::kMin>},
    {"Mod", Since(10), {2, 2}, kNumbers, BuildMod, {.better_known = Inputs(1)}},
    {"Pow", Since(1), {2, 2}, kNumbers, BuildPow, {.better_known = Inputs(1)}},
    {"Reciprocal", Since(6), {1, 1}, kFloats, BuildReciprocal},
    {"Sign", Since(9), {1, 1}, kNumbers, BuildSign},
    {"Sum", Since(6), {1, kAnyNumber}, kNumbers, Variadic<Fn::kAdd>},
    {"Where", Since(9), {3, 3}, kBools, BuildWhere},
};

}  // namespace

std::span<const OpInfo> ElementwiseOps() { return kOps; }

}  // namespace subjit::ops
