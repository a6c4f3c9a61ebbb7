#include "tests/support/tensors.h"

#include <algorithm>
#include <cmath>
#include <ostream>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace subjit {
namespace {

std::string FormatElement(const Tensor& tensor, int64_t index) {
  return IsFloat(tensor.dtype()) ? absl::StrFormat("%.9g", tensor.GetDouble(index))
                                 : absl::StrCat(tensor.GetInt(index));
}

bool Close(double got, double want, double relative, double absolute) {
  if (std::isnan(got) || std::isnan(want)) return std::isnan(got) && std::isnan(want);
  if (std::isinf(want) || (relative == 0 && absolute == 0)) {
    return got == want && std::signbit(got) == std::signbit(want);
  }
  return std::fabs(got - want) <= absolute + relative * std::fabs(want);
}

// A literal with the wrong number of values fails the test, and is padded or cut.
template <typename T>
std::vector<T> Fit(std::vector<T> values, const Shape& shape) {
  EXPECT_EQ(std::ssize(values), ElementCount(shape)) << "values in a tensor literal";
  values.resize(ElementCount(shape));
  return values;
}

}  // namespace

Tensor Floats(const Shape& shape, const std::vector<double>& values, DType dtype) {
  return Tensor::OfDoubles(dtype, shape, Fit(values, shape));
}

Tensor Ints(const Shape& shape, const std::vector<int64_t>& values, DType dtype) {
  return Tensor::OfInts(dtype, shape, Fit(values, shape));
}

Tensor RandomTensor(DType dtype, const Shape& shape, uint32_t seed, double low, double high) {
  std::mt19937 random(seed);
  std::vector<double> values(ElementCount(shape));
  for (double& value : values) {
    const double unit = std::ldexp(static_cast<double>(random()), -32);
    value = dtype == DType::kBool ? std::round(unit) : low + (high - low) * unit;
    if (IsInteger(dtype)) value = std::floor(value);
  }
  return Tensor::OfDoubles(dtype, shape, values);
}

std::string Difference(const Tensor& got, const Tensor& want, double relative, double absolute) {
  if (got.dtype() != want.dtype() || got.shape() != want.shape()) {
    return absl::StrCat("got ", FormatType(got.dtype(), got.shape()), ", want ",
                        FormatType(want.dtype(), want.shape()));
  }
  for (int64_t i = 0, size = got.size(); i < size; ++i) {
    if (IsFloat(got.dtype()) ? !Close(got.GetDouble(i), want.GetDouble(i), relative, absolute)
                             : got.GetInt(i) != want.GetInt(i)) {
      return absl::StrCat("element ", i, " is ", FormatElement(got, i), ", want ",
                          FormatElement(want, i));
    }
  }
  return "";
}

void PrintTo(const Tensor& tensor, std::ostream* out) {
  constexpr int64_t kMostShown = 24;
  *out << FormatType(tensor.dtype(), tensor.shape()) << " {";
  for (int64_t i = 0; i < std::min(tensor.size(), kMostShown); ++i) {
    *out << (i > 0 ? ", " : "") << FormatElement(tensor, i);
  }
  *out << (tensor.size() > kMostShown ? ", ...}" : "}");
}

}  // namespace subjit
