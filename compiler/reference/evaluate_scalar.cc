#include "compiler/reference/evaluate_scalar.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace subjit::ir {
namespace {

double Maximum(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return a + b;
  if (a == b) return std::signbit(a) ? b : a;
  return std::max(a, b);
}

double Sigmoid(double x) {
  const double small = std::exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

uint64_t RandomBits(uint64_t key, uint64_t counter) {
  auto round_key = static_cast<uint32_t>(key);
  auto first = static_cast<uint32_t>(counter);
  auto second = static_cast<uint32_t>((counter ^ key) >> 32);
  for (int round = 0; round < 10; ++round) {
    const uint64_t product = uint64_t{0xd256d193} * first;
    first = static_cast<uint32_t>(product >> 32) ^ round_key ^ second;
    second = static_cast<uint32_t>(product);
    round_key += 0x9e3779b9;
  }
  return uint64_t{second} << 32 | first;
}

// Every result as unsigned bits, on which arithmetic wraps.
uint64_t EvaluateInteger(Fn fn, DType dtype, int64_t signed_a, int64_t signed_b) {
  const auto a = static_cast<uint64_t>(signed_a);
  const auto b = static_cast<uint64_t>(signed_b);
  const bool is_signed = IsSigned(dtype);
  const bool less = is_signed ? signed_a < signed_b : a < b;
  const bool shifts_out = b >= uint64_t{8} * SizeOf(dtype);
  switch (fn) {
    case Fn::kNeg:
      return -a;
    case Fn::kAbs:
      return is_signed && signed_a < 0 ? -a : a;
    case Fn::kNot:
      return dtype == DType::kBool ? a ^ 1 : ~a;
    case Fn::kAdd:
      return a + b;
    case Fn::kSub:
      return a - b;
    case Fn::kMul:
      return a * b;
    case Fn::kDiv:
      if (b == 0) return 0;
      if (!is_signed) return a / b;
      return signed_b == -1 ? -a : signed_a / signed_b;
    case Fn::kRem:
      if (b == 0) return 0;
      if (!is_signed) return a % b;
      return signed_b == -1 ? 0 : signed_a % signed_b;
    case Fn::kMax:
      return less ? b : a;
    case Fn::kMin:
      return less ? a : b;
    case Fn::kAnd:
      return a & b;
    case Fn::kOr:
      return a | b;
    case Fn::kXor:
      return a ^ b;
    case Fn::kShl:
      return shifts_out ? 0 : a << b;
    case Fn::kShr:
      if (is_signed) return signed_a >> (shifts_out ? 63 : b);
      return shifts_out ? 0 : a >> b;
    case Fn::kRandomBits:
      return RandomBits(a, b);
    case Fn::kEqual:
      return a == b ? 1 : 0;
    case Fn::kLess:
      return less ? 1 : 0;
    case Fn::kLessEqual:
      return less || a == b ? 1 : 0;
    default:
      return 0;  // Not a function of integers.
  }
}

}  // namespace

double EvaluateScalar(Fn fn, DType /*dtype*/, double a, double b) {
  switch (fn) {
    case Fn::kNeg:
      return -a;
    case Fn::kAbs:
      return std::abs(a);
    case Fn::kFloor:
      return std::floor(a);
    case Fn::kCeil:
      return std::ceil(a);
    case Fn::kRound:
      return std::nearbyint(a);
    case Fn::kSqrt:
      return std::sqrt(a);
    case Fn::kExp:
      return std::exp(a);
    case Fn::kExpm1:
      return std::expm1(a);
    case Fn::kLog:
      return std::log(a);
    case Fn::kLog1p:
      return std::log1p(a);
    case Fn::kSigmoid:
      return Sigmoid(a);
    case Fn::kErf:
      return std::erf(a);
    case Fn::kSin:
      return std::sin(a);
    case Fn::kCos:
      return std::cos(a);
    case Fn::kTan:
      return std::tan(a);
    case Fn::kAsin:
      return std::asin(a);
    case Fn::kAcos:
      return std::acos(a);
    case Fn::kAtan:
      return std::atan(a);
    case Fn::kSinh:
      return std::sinh(a);
    case Fn::kCosh:
      return std::cosh(a);
    case Fn::kTanh:
      return std::tanh(a);
    case Fn::kAsinh:
      return std::asinh(a);
    case Fn::kAcosh:
      return std::acosh(a);
    case Fn::kAtanh:
      return std::atanh(a);
    case Fn::kAdd:
      return a + b;
    case Fn::kSub:
      return a - b;
    case Fn::kMul:
      return a * b;
    case Fn::kDiv:
      return a / b;
    case Fn::kRem:
      return std::fmod(a, b);
    case Fn::kPow:
      return std::pow(a, b);
    case Fn::kMax:
      return Maximum(a, b);
    case Fn::kMin:
      return -Maximum(-a, -b);
    case Fn::kEqual:
      return a == b ? 1 : 0;
    case Fn::kLess:
      return a < b ? 1 : 0;
    case Fn::kLessEqual:
      return a <= b ? 1 : 0;
    default:
      return std::numeric_limits<double>::quiet_NaN();  // Not a function of floats.
  }
}

int64_t EvaluateScalar(Fn fn, DType dtype, int64_t a, int64_t b) {
  return static_cast<int64_t>(EvaluateInteger(fn, dtype, a, b));
}

}  // namespace subjit::ir
