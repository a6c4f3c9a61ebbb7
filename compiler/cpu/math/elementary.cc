#include "compiler/cpu/math/elementary.h"

#include <absl/strings/ascii.h>

#include <array>
#include <cstdint>
#include <limits>
#include <numbers>
#include <ranges>
#include <span>

#include "compiler/cpu/math/coefficients.h"

namespace subjit::cpu {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;
using std::numbers::pi;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int kMantissaBits = 23;
constexpr int kExponentBias = 127;

// Adding this to a float below 2^22 rounds it to an integer, which lands in the sum's low bits.
constexpr double kRounder = 0x1.8p23;

// What is lost when a constant becomes a float.
constexpr double Tail(double x) { return x - static_cast<float>(x); }

Lanes Polynomial(Lanes x, std::span<const double> coefficients, double scale = 1) {
  Lanes sum = x.Splat(coefficients.back() * scale);
  for (double c : coefficients | std::views::reverse | std::views::drop(1)) {
    sum = Fma(x, sum, c * scale);
  }
  return sum;
}

// r + r^3 P(r^2).
Lanes OddSeries(Lanes r, std::span<const double> coefficients) {
  const Lanes square = r * r;
  return Fma(r * square, Polynomial(square, coefficients), r);
}

Lanes SignBit(Lanes x) { return Bits(x) & std::numeric_limits<int32_t>::min(); }
Lanes FlipSign(Lanes x, Lanes sign_bit) { return FromBits(Bits(x) ^ sign_bit); }

// An odd function at x, from its value at |x|.
Lanes Odd(Lanes x, Lanes at_magnitude) { return FlipSign(at_magnitude, SignBit(x)); }

// Exponentials.

// The integer nearest to a product.
struct Nearest {
  // The low bits of `bits` hold n + bias.
  Nearest(Lanes x, double factor, int bias = 0)
      : sum(Fma(x, factor, kRounder + bias)), n(sum - (kRounder + bias)) {}

  Lanes bits() const { return Bits(sum); }
  // 2^(n + bias - kExponentBias).
  Lanes power() const { return FromBits(bits() << kMantissaBits); }

  Lanes sum;
  Lanes n;
};

// x - n ln 2.
Lanes ReduceByLn2(Lanes x, Lanes n) { return Fma(n, -Tail(ln2), Fma(n, -ln2, x)); }

constexpr double kExpUnderflows = -104;
constexpr double kExpOverflows = 89.5;  // So does half of it.

Lanes Exp(Isa isa, Lanes x) {
  if (isa == Isa::kAvx512) {
    // Far out of range r is noise, but any positive, finite factor scales to 0 or infinity.
    const Lanes n = Nearest(x, log2e).n;
    const Lanes r = avx512::ClampMagnitude(ReduceByLn2(x, n), 1);
    return avx512::Scale(Polynomial(r, coefficients::kExp), n);
  }
  x = AtMost(AtLeast(x, kExpUnderflows), kExpOverflows);
  // 2^n may not be a normal float, but its two halves are.
  const Nearest k(x, log2e, 2 * kExponentBias);
  const Lanes half = (k.bits() >> 1) << kMantissaBits;
  const Lanes rest = (k.bits() << kMantissaBits) - half;
  return Polynomial(ReduceByLn2(x, k.n), coefficients::kExp) * FromBits(half) * FromBits(rest);
}

// The quotient of e^-|x| keeps the denormal results that 1 / (1 + e^-x) would flush.
Lanes SigmoidFromExp(Lanes x, Lanes e) { return Select(x < 0, e, 1) / (e + 1); }

// (e^x - 1) / 4, which is finite for as long as sinh and cosh are. x is at least -80.
Lanes QuarterExpm1(Lanes x) {
  x = AtMost(x, kExpOverflows);
  const Nearest k(x, log2e, kExponentBias - 2);
  const Lanes r = ReduceByLn2(x, k.n);
  const Lanes quarter = k.power();
  return Fma(quarter, Fma(r * r, Polynomial(r, coefficients::kExpm1), r), quarter - 0.25);
}

// Below this, a function with slope 1 at the origin rounds to its argument.
constexpr double kTiny = 0x1p-25;

Lanes Expm1(Lanes x) { return Select(Abs(x) < kTiny, x, 4 * QuarterExpm1(AtLeast(x, -18))); }

Lanes Sinh(Lanes x) {
  const Lanes z = Abs(x);
  const Lanes q = QuarterExpm1(z);
  return Odd(x, Select(z < kTiny, z, Fma(q / (q + 0.25), 0.5, q + q)));
}

Lanes Cosh(Lanes x) {
  const Lanes quarter = QuarterExpm1(Abs(x)) + 0.25;
  return Fma(quarter, 2, 0.125 / quarter);
}

// The addition formula on n ln 2 / 2 + r, where the first term's tanh is (2^n - 1) / (2^n + 1).
// One word of ln 2 is enough, as tanh flattens faster than the reduction's error grows.
Lanes Tanh(Lanes x) {
  const Lanes z = AtMost(Abs(x), 10);
  const Nearest k(z, 2 * log2e, kExponentBias);
  const Lanes r = Fma(k.n, -ln2 / 2, z);
  const Lanes t = r * Polynomial(r * r, coefficients::kTanh);
  const Lanes power = k.power();
  const Lanes below = power - 1;
  const Lanes above = power + 1;
  return Odd(x, Fma(above, t, below) / Fma(below, t, above));
}

Lanes ErfByTable(Lanes z) {
  z = AtMost(z, 15 * coefficients::kErfStep);
  const Nearest piece(z, 1 / coefficients::kErfStep);
  const Lanes r = Fma(piece.n, -coefficients::kErfStep, z);
  const Lanes index = piece.bits();
  Lanes sum = avx512::Lookup(coefficients::kErfPieces.back(), index);
  for (const auto& row : coefficients::kErfPieces | std::views::reverse | std::views::drop(1)) {
    sum = Fma(sum, r, avx512::Lookup(row, index));
  }
  return sum;
}

// The fourth root of erfc is gentle enough for one polynomial. Each step squares 1 - u without
// forming it, which keeps small results accurate and large ones at most 1.
Lanes ErfByRoot(Lanes z) {
  z = AtMost(z, 4);
  Lanes u = z * Polynomial(z, coefficients::kErfRoot);
  for (int step = 0; step < 2; ++step) u = Fma(-u, u, u + u);
  return u;
}

Lanes Erf(Isa isa, Lanes x) {
  return Odd(x, isa == Isa::kAvx512 ? ErfByTable(Abs(x)) : ErfByRoot(Abs(x)));
}

// Logarithms.

// The e of a normal x = m 2^e with m in [2/3, 4/3), in the place of a float's exponent.
Lanes ExponentBits(Lanes x) { return (Bits(x) - Bits(x.Splat(2.0 / 3))) & -(1 << kMantissaBits); }

// x = (1 + f) 2^e, for a positive, finite x.
struct Decomposed {
  Lanes f;
  Lanes e;
};

Decomposed Decompose(Lanes x) {
  const Lanes denormal = x < 0x1p-126;
  const Lanes normal = Select(denormal, x * 0x1p23, x);
  const Lanes e = ExponentBits(normal);
  return {.f = FromBits(Bits(normal) - e) - 1,
          .e = Fma(ToFloat(e), 0x1p-23, Select(denormal, x.Splat(-23), 0))};
}

// `value` where x is positive and finite, and log x elsewhere.
Lanes WithLogOfSpecials(Lanes x, Lanes value) {
  return Select(x <= 0, Select(x == 0, x.Splat(-kInfinity), kNan), Select(x < kInfinity, value, x));
}

Lanes Log1pNearZero(Lanes f) { return Fma(f * f, Polynomial(f, coefficients::kLog1p), f); }

Lanes Log(Lanes x) {
  const auto [f, e] = Decompose(x);
  return WithLogOfSpecials(x, Fma(e, ln2, Log1pNearZero(f)));
}

// Gives +0 for -0.
Lanes Log1p(Lanes x) {
  // f = x 2^-e + (2^-e - 1) keeps the bits that 1 + x loses. 4 2^-e is normal for every e.
  const Lanes sum = x + 1;
  const Lanes e = ExponentBits(sum);
  const Lanes f = FromBits(Bits(x) - e) + Fma(FromBits(Bits(x.Splat(4)) - e), 0.25, -1);
  return WithLogOfSpecials(sum, Fma(ToFloat(e), ln2 * 0x1p-23, Log1pNearZero(f)));
}

// log1p(near), which is log 2z where z is so large that `near` might have overflowed.
Lanes Log1pOrLogOfTwice(Lanes near, Lanes z) {
  const Lanes large = z > 0x1p26;
  return Log1p(Select(large, z, near)) + Select(large, z.Splat(ln2), 0);
}

Lanes Asinh(Lanes x) {
  const Lanes z = Abs(x);
  return Odd(x, Log1pOrLogOfTwice(Fma(z, z / (Sqrt(Fma(z, z, 1)) + 1), z), z));
}

Lanes Acosh(Lanes x) {
  return Select(x < 1, kNan, Log1pOrLogOfTwice((x - 1) + Sqrt(Fma(x, x, -1)), x));
}

Lanes Atanh(Lanes x) {
  const Lanes z = Abs(x);
  return Odd(x, 0.5 * Log1p((z + z) / (1 - z)));
}

// 2^(y log2 |x|) in double, so that a power that a float can hold comes out exactly.
Lanes Pow(Lanes x, Lanes y) {
  const Lanes z = Abs(x);
  const auto [f, e] = Decompose(z);
  const Lanes wide_f = ToDouble(f);
  const Lanes s = wide_f / (wide_f + 2);
  const Lanes whole = Select(z == 0, -kInfinity, Select(z < kInfinity, e, z));
  const Lanes log = Fma(s, Polynomial(s * s, coefficients::kLog2Ratio), ToDouble(whole));

  constexpr double kWideRounder = 0x1.8p52 + 1023;
  const Lanes t = AtMost(AtLeast(ToDouble(y) * log, -200), 200);
  const Lanes sum = t + kWideRounder;
  const Lanes power = ToFloat(Polynomial(t - (sum - kWideRounder), coefficients::kExp2) *
                              FromBits(Bits(sum) << 52));

  const Lanes magnitude = Select((y == 0) | (z == 1), 1, power);
  const Lanes half = y * 0.5;
  const Lanes integer = Round(y) == y;
  const Lanes odd = integer & (Round(half) != half);
  const Lanes real = Select((x < 0) & (x > -kInfinity), kNan, magnitude);
  return Select(integer, Select(odd, Odd(x, magnitude), magnitude), real);
}

// Trigonometry.

// z - n pi, with pi in three words.
Lanes ReduceByPi(Lanes z, Lanes n) {
  constexpr double kPiBeyondDouble = 1.2246467991473532e-16;
  constexpr double kThirdWord = Tail(Tail(pi)) + kPiBeyondDouble;
  return Fma(n, -kThirdWord, Fma(n, -Tail(pi), Fma(n, -pi, z)));
}

// Three words run out on larger arguments, which go to the C library.
Lanes WithHugeAngles(const char* name, Lanes x, Lanes usual) {
  return SelectRarely(Abs(x) > 0x1p20, [&] { return CallLibm(name, {x}); }, usual);
}

Lanes Sin(Lanes x) {
  const Lanes z = Abs(x);
  const Nearest k(z, 1 / pi);
  const Lanes sine = OddSeries(ReduceByPi(z, k.n), coefficients::kSin);
  return WithHugeAngles("sinf", x, Odd(x, FlipSign(sine, k.bits() << 31)));
}

// cos z = (-1)^n sin(z - (n - 1/2) pi). Near its peak the sine's polynomial need not give 1.
Lanes Cos(Lanes x) {
  const Lanes z = Abs(x);
  const Lanes sum = Fma(z, 1 / pi, 0.5) + kRounder;
  const Lanes sine = OddSeries(ReduceByPi(z, (sum - kRounder) - 0.5), coefficients::kSin);
  return WithHugeAngles("cosf", x, Select(z < 0x1p-12, 1, FlipSign(sine, Bits(sum) << 31)));
}

Lanes Tan(Lanes x) {
  const Lanes z = Abs(x);
  const Nearest k(z, 2 / pi);
  const Lanes t = OddSeries(ReduceByPi(z, k.n * 0.5), coefficients::kTan);
  return WithHugeAngles("tanf", x, Odd(x, Select((k.bits() & 1) == 0, t, -1 / t)));
}

// asin z up to 1/2, and half of acos z beyond.
Lanes FoldedAsin(Lanes z, Lanes beyond) {
  const Lanes square = Select(beyond, Fma(z, -0.5, 0.5), z * z);
  const Lanes r = Select(beyond, Sqrt(square), z);
  return Fma(r * square, Polynomial(square, coefficients::kAsin), r);
}

Lanes Asin(Lanes x) {
  const Lanes z = Abs(x);
  const Lanes beyond = z > 0.5;
  const Lanes a = FoldedAsin(z, beyond);
  return Odd(x, Select(beyond, Fma(a, -2, pi / 2), a));
}

Lanes Acos(Lanes x) {
  const Lanes z = Abs(x);
  const Lanes beyond = z > 0.5;
  const Lanes a = Odd(x, FoldedAsin(z, beyond));
  return Select(beyond, Fma(a, 2, Select(x < 0, x.Splat(pi), 0)), pi / 2 - a);
}

Lanes Atan(Lanes x) {
  const Lanes z = Abs(x);
  const Lanes beyond = z > 1;
  const Lanes a = OddSeries(Select(beyond, 1 / z, z), coefficients::kAtan);
  return Odd(x, Select(beyond, pi / 2 - a, a));
}

// While the quotient is well within a float's digits, what the nearest multiple leaves is exact.
Lanes Fmod(Lanes x, Lanes y) {
  const Lanes divisor = Abs(y);
  const Lanes quotient = Abs(x) / divisor;
  const Lanes rest = Fma(-Round(quotient), divisor, Abs(x));
  return SelectRarely(
      IsNan(rest) | (quotient >= 0x1p22), [&] { return CallLibm("fmodf", {x, y}); },
      Odd(x, Select(rest < 0, rest + divisor, rest)));
}

}  // namespace

Lanes ExpOfNonPositive(Isa isa, Lanes x) {
  if (isa == Isa::kAvx512) return Exp(isa, x);
  // 2^(n + 64) is a normal float, and the polynomial takes the factor back for free.
  x = AtLeast(x, kExpUnderflows);
  const Nearest k(x, log2e, kExponentBias + 64);
  return Polynomial(ReduceByLn2(x, k.n), coefficients::kExp, 0x1p-64) * k.power();
}

Lanes Elementary32(Isa isa, Fn fn, Lanes x, Lanes y) {
  switch (fn) {
    case Fn::kExp:
      return Exp(isa, x);
    case Fn::kExpm1:
      return Expm1(x);
    case Fn::kLog:
      return Log(x);
    case Fn::kLog1p:
      return Select(x == 0, x, Log1p(x));
    case Fn::kSigmoid:
      return SigmoidFromExp(x, ExpOfNonPositive(isa, -Abs(x)));
    case Fn::kErf:
      return Erf(isa, x);
    case Fn::kSin:
      return Sin(x);
    case Fn::kCos:
      return Cos(x);
    case Fn::kTan:
      return Tan(x);
    case Fn::kAsin:
      return Asin(x);
    case Fn::kAcos:
      return Acos(x);
    case Fn::kAtan:
      return Atan(x);
    case Fn::kSinh:
      return Sinh(x);
    case Fn::kCosh:
      return Cosh(x);
    case Fn::kTanh:
      return Tanh(x);
    case Fn::kAsinh:
      return Asinh(x);
    case Fn::kAcosh:
      return Acosh(x);
    case Fn::kAtanh:
      return Atanh(x);
    case Fn::kPow:
      return Pow(x, y);
    default:
      return Fmod(x, y);
  }
}

Lanes Elementary64(Fn fn, Lanes x, Lanes y) {
  switch (fn) {
    case Fn::kSigmoid:
      return SigmoidFromExp(x, CallLibm("exp", {-Abs(x)}));
    case Fn::kPow:
      return CallLibm("pow", {x, y});
    case Fn::kRem:
      return CallLibm("fmod", {x, y});
    default:
      return CallLibm(absl::AsciiStrToLower(Info(fn).name).c_str(), {x});
  }
}

}  // namespace subjit::cpu
