#include "graph/float16.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace subjit {
namespace {

// An IEEE binary format of 16 bits, `kFractionBits` of them after the point.
template <int kFractionBits>
struct Format {
  static constexpr int kUnit = 1 << kFractionBits;
  static constexpr int kSign = 0x8000;
  static constexpr int kInfinity = kSign - kUnit;
  static constexpr int kMinExponent = 1 - kInfinity / kUnit / 2;

  static double Widen(uint16_t bits) {
    const int magnitude = bits & (kSign - 1);
    const int binade = std::max(magnitude / kUnit - 1, 0);
    double value = std::ldexp(magnitude - binade * kUnit, kMinExponent + binade - kFractionBits);
    if (magnitude == kInfinity) value = std::numeric_limits<double>::infinity();
    if (magnitude > kInfinity) value = std::numeric_limits<double>::quiet_NaN();
    return std::copysign(value, (bits & kSign) != 0 ? -1.0 : 1.0);
  }

  static uint16_t Narrow(double value) {
    constexpr int kWideFractionBits = 52;
    constexpr uint64_t kWideUnit = uint64_t{1} << kWideFractionBits;
    const int sign = std::signbit(value) ? kSign : 0;
    if (std::isnan(value)) return sign | kInfinity | kUnit / 2;

    const auto bits = std::bit_cast<uint64_t>(std::fabs(value));
    const int exponent = static_cast<int>(bits / kWideUnit) - 1023;
    const int dropped = kWideFractionBits - kFractionBits + std::max(kMinExponent - exponent, 0);
    if (dropped > kWideFractionBits + 1) return sign;

    const uint64_t significand = kWideUnit | bits % kWideUnit;
    const uint64_t below_half = (uint64_t{1} << (dropped - 1)) - 1;
    const uint64_t rounded = (significand + below_half + ((significand >> dropped) & 1)) >> dropped;
    // A carry out of the fraction steps into the next binade, or to infinity.
    const uint64_t binade = std::max(exponent - kMinExponent, 0);
    return sign | std::min<uint64_t>(binade * kUnit + rounded, kInfinity);
  }
};

}  // namespace

double Float16ToDouble(uint16_t bits) { return Format<10>::Widen(bits); }
double BFloat16ToDouble(uint16_t bits) { return Format<7>::Widen(bits); }
uint16_t DoubleToFloat16(double value) { return Format<10>::Narrow(value); }
uint16_t DoubleToBFloat16(double value) { return Format<7>::Narrow(value); }

}  // namespace subjit
