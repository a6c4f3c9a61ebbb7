// Holds the float32 elementary functions to 4 ULP, against the C library in double.
//
// SUBJIT_TEST_ULP_STRIDE=1 tries every float, which takes several minutes for each function.

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <limits>
#include <numbers>
#include <random>
#include <span>
#include <vector>

#include "tests/compiler/cpu/math_jit.h"

namespace subjit::cpu {
namespace {

constexpr double kMaxUlps = 4;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A NaN, a wrong sign, and a result that is not exactly the infinity or zero wanted are infinitely
// far off.
double UlpError(float got, double wanted) {
  if (std::isnan(wanted) || std::isnan(got)) {
    return std::isnan(wanted) && std::isnan(got) ? 0 : kInfinity;
  }
  if (std::signbit(got) != std::signbit(wanted)) return kInfinity;
  if (std::abs(wanted) >= 0x1p128 || std::abs(wanted) < 0x1p-160) {
    return got == static_cast<float>(wanted) ? 0 : kInfinity;
  }
  const double value = std::isinf(got) ? 0x1p128 : std::abs(got);
  const double power = std::bit_cast<double>(std::bit_cast<uint64_t>(wanted) & (0x7ffULL << 52));
  return std::abs(value - std::abs(wanted)) / std::clamp(power * 0x1p-23, 0x1p-149, 0x1p104);
}

Tensor PaddedTensor(std::vector<float> values) {
  values.resize((values.size() / kMathSizeMultiple + 1) * kMathSizeMultiple, 1);
  Tensor tensor = *Tensor::Allocate(DType::kFloat32, {static_cast<int64_t>(values.size())});
  std::memcpy(tensor.mutable_data(), values.data(), tensor.byte_size());
  return tensor;
}

const float* Floats(const Tensor& tensor) { return reinterpret_cast<const float*>(tensor.data()); }

// Where functions change their method or their kind of result, with the floats around.
std::vector<float> Landmarks() {
  std::vector<float> values = {std::numeric_limits<float>::quiet_NaN()};
  for (double centre :
       {0.0,    0x1p-126, 0x1p-25, 0x1p-12, 0.5,      2.0 / 3,  1.0,      4.0 / 3,   2.0,
        3.0,    4.0,      10.0,    18.0,    87.33655, 88.72284, 89.41599, 103.97208, 0x1p20,
        0x1p23, 0x1p24,   0x1p26,  0x1p31,  0x1p64,   0x1p127,  kInfinity}) {
    for (int step = -2; step <= 2; ++step) {
      const float value = std::bit_cast<float>(std::bit_cast<int32_t>(float(centre)) + step);
      if (!std::isnan(value)) values.insert(values.end(), {value, -value});
    }
  }
  return values;
}

// The worst error of one function on each target.
class Gauge {
 public:
  Gauge(Fn fn, double (*reference)(double, double), double largest = kInfinity)
      : reference_(reference), largest_(largest) {
    for (const Target& target : RunnableTargets()) {
      subjects_.push_back({target, MathLoop(target, {.fn = fn})});
    }
  }

  void Measure(const std::vector<float>& x, const std::vector<float>& y) {
    const std::vector<Tensor> operands = {PaddedTensor(x), PaddedTensor(y)};
    std::vector<double> wanted(x.size());
    std::ranges::transform(x, y, wanted.begin(), reference_);
    for (Subject& subject : subjects_) {
      const Tensor result = subject.loop(operands);
      const float* got = Floats(result);
      for (size_t i = 0; i < x.size(); ++i) {
        const double error = std::abs(got[i]) > largest_ ? kInfinity : UlpError(got[i], wanted[i]);
        if (error > subject.worst.error) subject.worst = {error, x[i], y[i], got[i], wanted[i]};
      }
    }
  }

  void ExpectAtMost(double ulps) const {
    for (const auto& [target, loop, worst] : subjects_) {
      std::cout << target.arch << ": " << worst.error << " ULP at " << worst.x << "\n";
      EXPECT_LE(worst.error, ulps) << target.arch << ": (" << worst.x << ", " << worst.y
                                   << ") gave " << worst.got << ", not " << worst.wanted;
    }
  }

 private:
  struct Sample {
    double error = 0;
    float x = 0;
    float y = 0;
    float got = 0;
    double wanted = 0;
  };
  struct Subject {
    Target target;
    MathLoop loop;
    Sample worst;
  };

  double (*reference_)(double, double);
  double largest_;
  std::vector<Subject> subjects_;
};

uint64_t Stride() {
  const char* text = std::getenv("SUBJIT_TEST_ULP_STRIDE");
  return text != nullptr ? std::strtoull(text, nullptr, 10) : 8191;
}

struct Unary {
  Fn fn;
  double (*reference)(double, double);
  double largest = kInfinity;  // No result's magnitude may pass it, by however little.
};

class UnaryAccuracy : public testing::TestWithParam<Unary> {};

TEST_P(UnaryAccuracy, HoldsOverTheWholeRange) {
  Gauge gauge(GetParam().fn, GetParam().reference, GetParam().largest);
  std::vector<float> x = Landmarks();
  const uint64_t stride = Stride();
  // The floats nearest to the zeros and poles of the trigonometric functions.
  for (uint64_t n = 1; n < 1'000'000; n += 1 + stride / 256) {
    x.push_back(static_cast<float>(static_cast<double>(n) * std::numbers::pi / 2));
  }
  for (uint64_t bits = 0; bits >> 32 == 0; bits += stride) {
    x.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    if (x.size() < 1 << 14) continue;
    gauge.Measure(x, x);
    x.clear();
  }
  gauge.Measure(x, x);
  gauge.ExpectAtMost(kMaxUlps);
}

template <double (*Function)(double)>
double OfFirst(double x, double /*unused*/) {
  return Function(x);
}

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

INSTANTIATE_TEST_SUITE_P(
    Math, UnaryAccuracy,
    testing::Values(Unary{Fn::kExp, OfFirst<std::exp>}, Unary{Fn::kExpm1, OfFirst<std::expm1>},
                    Unary{Fn::kLog, OfFirst<std::log>}, Unary{Fn::kLog1p, OfFirst<std::log1p>},
                    Unary{Fn::kSigmoid, OfFirst<Sigmoid>, 1}, Unary{Fn::kErf, OfFirst<std::erf>, 1},
                    Unary{Fn::kSin, OfFirst<std::sin>, 1}, Unary{Fn::kCos, OfFirst<std::cos>, 1},
                    Unary{Fn::kTan, OfFirst<std::tan>}, Unary{Fn::kAsin, OfFirst<std::asin>},
                    Unary{Fn::kAcos, OfFirst<std::acos>}, Unary{Fn::kAtan, OfFirst<std::atan>},
                    Unary{Fn::kSinh, OfFirst<std::sinh>}, Unary{Fn::kCosh, OfFirst<std::cosh>},
                    Unary{Fn::kTanh, OfFirst<std::tanh>, 1}, Unary{Fn::kAsinh, OfFirst<std::asinh>},
                    Unary{Fn::kAcosh, OfFirst<std::acosh>}, Unary{Fn::kAtanh, OfFirst<std::atanh>}),
    [](const testing::TestParamInfo<Unary>& info) { return Info(info.param.fn).name; });

TEST(Math, PowHoldsOnSpecialCasesAndOverTheWholeRange) {
  Gauge gauge(Fn::kPow, std::pow);
  const std::vector<float> landmarks = Landmarks();
  for (float y : landmarks) gauge.Measure(landmarks, std::vector<float>(landmarks.size(), y));

  std::mt19937 random(1);
  std::uniform_real_distribution<double> log_of_result(-155, 130);
  std::uniform_real_distribution<float> near_one(0.5, 2);
  for (uint64_t batch = 0; batch <= 100'000 / Stride(); ++batch) {
    std::vector<float> x(1 << 14);
    std::vector<float> y(x.size());
    for (size_t i = 0; i < x.size(); ++i) {
      x[i] = i % 2 == 0 ? near_one(random) : std::bit_cast<float>(static_cast<uint32_t>(random()));
      y[i] = static_cast<float>(log_of_result(random) / std::log2(std::abs(x[i])));
      if (i % 3 == 0) y[i] = std::round(y[i]);
    }
    gauge.Measure(x, y);
  }
  gauge.ExpectAtMost(1);
}

TEST(Math, PowIsExactWhereAFloatCanBe) {
  Gauge gauge(Fn::kPow, std::pow);
  std::vector<float> x;
  std::vector<float> y;
  for (int base = 2; base < 4096; ++base) {
    for (int exponent = 0; std::pow(base, exponent) <= 0x1p24; ++exponent) {
      x.insert(x.end(), {static_cast<float>(-base), static_cast<float>(base * base)});
      y.insert(y.end(), {static_cast<float>(exponent), static_cast<float>(exponent) / 2});
    }
  }
  gauge.Measure(x, y);
  gauge.ExpectAtMost(0);
}

// Masks, softmax and saturated gates count on these.
TEST(Math, PlainValuesAreExact) {
  struct Row {
    Fn fn;
    float x;
    float wanted;
  };
  for (const Target& target : RunnableTargets()) {
    for (const auto& [fn, x, wanted] :
         {Row{Fn::kExp, 0, 1}, Row{Fn::kExp, -10000, 0}, Row{Fn::kExpm1, -100, -1},
          Row{Fn::kSigmoid, 0, 0.5}, Row{Fn::kSigmoid, 20, 1}, Row{Fn::kErf, 4, 1},
          Row{Fn::kTanh, -10, -1}, Row{Fn::kCos, 0, 1}, Row{Fn::kCosh, 0, 1}}) {
      EXPECT_EQ(*Floats(MathLoop(target, {.fn = fn})({PaddedTensor({x})})), wanted)
          << Info(fn).name << "(" << x << ") on " << target.arch;
    }
  }
}

}  // namespace
}  // namespace subjit::cpu
