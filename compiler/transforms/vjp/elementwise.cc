// The derivatives of the elementwise functions.

#include <numbers>

#include "compiler/builder/simplify.h"
#include "compiler/transforms/vjp/rules.h"

namespace subjit::vjp {
namespace {

using ops::Apply;
using ops::Value;

// What nothing reads has no gradient, even where its slope is not finite, as in the branch that a
// Select passes over.
Value UnlessUnread(Value dy, Value dx) { return Select(Equal(dy, 0), 0, dx); }

// Nothing for a step function.
std::optional<Value> OfOnlyOperand(Fn fn, Value x, Value y, Value dy) {
  const auto over = [&](Value divisor) { return UnlessUnread(dy, dy / divisor); };
  const auto times = [&](Value slope) { return UnlessUnread(dy, dy * slope); };
  // clang-format off
  switch (fn) {
    case Fn::kCast: return dy;
    case Fn::kNeg: return -dy;
    case Fn::kAbs: return Select(x > 0, dy, Select(x < 0, -dy, 0));
    case Fn::kSqrt: return over(2 * y);
    case Fn::kExp: return times(y);
    case Fn::kExpm1: return times(Exp(x));
    case Fn::kLog: return over(x);
    case Fn::kLog1p: return over(1 + x);
    case Fn::kSigmoid: return dy * (y * (1 - y));
    case Fn::kErf: return dy * (Exp(-(x * x)) * (2 * std::numbers::inv_sqrtpi));
    case Fn::kSin: return dy * Cos(x);
    case Fn::kCos: return dy * -Sin(x);
    case Fn::kTan: return dy * MulAdd(y, y, 1);
    case Fn::kAsin: return over(Sqrt((1 - x) * (1 + x)));
    case Fn::kAcos: return over(-Sqrt((1 - x) * (1 + x)));
    case Fn::kAtan: return dy / MulAdd(x, x, 1);
    case Fn::kSinh: return times(Apply(Fn::kCosh, {x}));
    case Fn::kCosh: return times(Apply(Fn::kSinh, {x}));
    case Fn::kTanh: return dy * MulAdd(-y, y, 1);
    case Fn::kAsinh: return dy / Sqrt(MulAdd(x, x, 1));
    case Fn::kAcosh: return over(Sqrt(x - 1) * Sqrt(x + 1));
    case Fn::kAtanh: return over((1 - x) * (1 + x));
    default: return std::nullopt;
  }
  // clang-format on
}

// Of `a`, or else of `b`. A tie shares its gradient.
Value OfFirstTwo(Fn fn, bool of_a, Value a, Value b, Value y, Value dy) {
  const Value own = of_a ? a : b;
  const Value other = of_a ? b : a;
  switch (fn) {
    case Fn::kSub:
      return of_a ? dy : -dy;
    case Fn::kMul:
    case Fn::kMulAdd:
      return dy * other;
    case Fn::kDiv:
      if (of_a && ir::AsFixedSplat(b).value_or(0) != 0) return dy / b;
      return UnlessUnread(dy, of_a ? dy / b : -(dy / b) * y);
    case Fn::kRem:
      return of_a ? dy : UnlessUnread(dy, dy * Round((y - a) / b));
    case Fn::kPow:
      return UnlessUnread(dy, dy * (of_a ? Select(Equal(b, 0), 0, b * Pow(a, b - 1))
                                         : Select(Equal(a, 0) & (b >= 0), 0, y * Log(a))));
    case Fn::kMax:
      return Select(own < other, 0, Select(Equal(a, b), dy * 0.5, dy));
    case Fn::kMin:
      return Select(own > other, 0, Select(Equal(a, b), dy * 0.5, dy));
    default:
      return dy;
  }
}

}  // namespace

void PullBackElementwise(Backprop& backprop, Value y, Value dy) {
  const Fn fn = y.instruction().As<ir::Elementwise>()->fn;
  const auto wide = [&](int operand) { return Widen(y.operand(operand)); };
  for (int i = 0; i < Info(fn).arity; ++i) {
    const Value x = y.operand(i);
    if (!backprop.IsActive(x)) continue;
    if (fn == Fn::kSelect) {
      backprop.Add(x, i == 1 ? Select(y.operand(0), dy, 0) : Select(y.operand(0), 0, dy));
    } else if (Info(fn).arity > 1) {
      backprop.Add(x, i == 2 ? dy : OfFirstTwo(fn, i == 0, wide(0), wide(1), Widen(y), dy));
    } else if (const std::optional<Value> dx = OfOnlyOperand(fn, wide(0), Widen(y), dy)) {
      backprop.Add(x, *dx);
    }
  }
}

}  // namespace subjit::vjp
