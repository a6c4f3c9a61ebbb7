#include "tools/verify.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "tools/console.h"
#include "tools/tensors.h"

namespace subjit::tools {
namespace {

double DefaultTolerance(DLDataType dtype) {
  if (SameDType(dtype, kBFloat16)) return 5e-2;
  return SameDType(dtype, kFloat16) ? 1e-2 : 1e-4;
}

std::string DescribeElement(const Tensor& got, const Tensor& want, size_t at) {
  return "element " + std::to_string(at) + " is " + FormatElements(got, at, 1) +
         ", and the reference has " + FormatElements(want, at, 1);
}

Verdict CompareExactly(const Tensor& got, const Tensor& want) {
  const size_t width = got.dtype().bits / 8;
  const std::span bytes(static_cast<const std::byte*>(got.data()), got.size() * width);
  const auto* wanted = static_cast<const std::byte*>(want.data());
  const auto differs = std::mismatch(bytes.begin(), bytes.end(), wanted).first;
  if (differs == bytes.end()) return {true, "equal"};
  return {false, DescribeElement(got, want, (differs - bytes.begin()) / width)};
}

Verdict CompareFloats(const Tensor& got, const Tensor& want, double tolerance) {
  const Tensor wide_got = Cast(got, DTypeOf<double>());
  const Tensor wide_want = Cast(want, DTypeOf<double>());
  const std::span<const double> a = wide_got.elements<double>();
  const std::span<const double> b = wide_want.elements<double>();

  // The square of a float64 needs a wider range than its own.
  long double squared_error = 0;
  long double squared_norm = 0;
  long double worst_error = 0;
  size_t worst = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (!std::isfinite(a[i]) || !std::isfinite(b[i])) {
      if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
      return {false, DescribeElement(got, want, i)};
    }
    const long double wanted = b[i];
    const long double error = std::abs(a[i] - wanted);
    squared_error += error * error;
    squared_norm += wanted * wanted;
    if (error > worst_error) {
      worst_error = error;
      worst = i;
    }
  }
  if (squared_error == 0) return {true, "equal"};
  const auto relative = static_cast<double>(std::sqrt(squared_error / squared_norm));
  const std::string detail = "relative L2 error " + FormatNumber(relative);
  if (relative <= tolerance) return {true, detail};
  return {false, detail + " is over " + FormatNumber(tolerance) + "; " +
                     DescribeElement(got, want, worst)};
}

}  // namespace

Verdict Compare(const Tensor& got, const Tensor& want, std::optional<double> tolerance) {
  if (FormatType(got) != FormatType(want)) {
    return {false, "it is " + FormatType(got) + ", and the reference has " + FormatType(want)};
  }
  if (!IsFloat(got.dtype())) return CompareExactly(got, want);
  return CompareFloats(got, want, tolerance.value_or(DefaultTolerance(got.dtype())));
}

}  // namespace subjit::tools
