#include "compiler/ir/dim.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>

#include "absl/strings/str_cat.h"

namespace subjit {
namespace {

// The range is symmetric, so that negation and division cannot overflow.
constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

__extension__ using Wide = __int128;

int64_t Saturate(Wide value) {
  return static_cast<int64_t>(std::clamp<Wide>(value, -kLargest, kLargest));
}

// The result of an operation on `a` and `b`.
Dim Result(Wide value, Dim a, Dim b, Wide multiple_of = 1) {
  const int64_t saturated = Saturate(value);
  if (!a.varies() && !b.varies()) return saturated;
  return Dim::Varying(saturated, saturated == value ? Saturate(multiple_of) : 1);
}

// Only a result that varies needs it.
int64_t CommonFactor(Dim a, Dim b) {
  return a.varies() || b.varies() ? std::gcd(a.multiple_of(), b.multiple_of()) : 1;
}

}  // namespace

Dim Dim::Varying(int64_t value, int64_t multiple_of) {
  Dim dim = value;
  const bool fits = multiple_of <= std::numeric_limits<int32_t>::max();
  dim.multiple_of_ =
      static_cast<int32_t>(fits ? multiple_of : std::gcd(multiple_of, int64_t{1} << 30));
  return dim;
}

int64_t Dim::multiple_of() const {
  if (varies()) return multiple_of_;
  return value_ < -kLargest ? 1 : std::abs(value_);
}

Dim Dim::AsParameter(int slot) const {
  Dim dim = Varying(0, multiple_of_);
  dim.slot_ = slot;
  return dim;
}

Dim operator+(Dim a, Dim b) {
  return Result(Wide{a.value()} + b.value(), a, b, CommonFactor(a, b));
}

Dim operator-(Dim a, Dim b) {
  return Result(Wide{a.value()} - b.value(), a, b, CommonFactor(a, b));
}

Dim operator-(Dim a) { return 0 - a; }

Dim operator*(Dim a, Dim b) {
  if (a.Is(0) || b.Is(0)) return 0;
  return Result(Wide{a.value()} * b.value(), a, b, Wide{a.multiple_of()} * b.multiple_of());
}

std::optional<Dim> ExactDiv(Dim a, Dim b) {
  if (b == 0 || a.value() < -kLargest || a.value() % b.value() != 0) return std::nullopt;
  if (a.Is(0)) return 0;
  const int64_t quotient = a.value() / b.value();
  if (!a.IsMultipleOf(b.multiple_of()) || (b.varies() && !a.varies())) return std::nullopt;
  const int64_t factor = a.multiple_of() / b.multiple_of();
  // Equal varying parts are taken to be one and the same size, which cancels.
  if (!a.varies() || (b.varies() && std::abs(quotient) == factor)) return quotient;
  return Dim::Varying(quotient, quotient % factor == 0 ? factor : 1);
}

Dim FloorDiv(Dim a, Dim b) {
  if (b == 0) return 0;
  if (std::optional<Dim> exact = ExactDiv(a, b)) return *exact;
  const Wide dividend = a.value();
  const bool round_down = dividend % b.value() != 0 && (a < 0) != (b < 0);
  return Result(dividend / b.value() - (round_down ? 1 : 0), a, b);
}

Dim CeilDiv(Dim a, Dim b) { return -FloorDiv(-a, b); }

Dim Min(Dim a, Dim b) { return Result(std::min(a, b).value(), a, b, CommonFactor(a, b)); }

Dim Max(Dim a, Dim b) { return Result(std::max(a, b).value(), a, b, CommonFactor(a, b)); }

Dim Unify(Dim a, Dim b) {
  if (!a.varies()) return a;
  return !b.varies() || b.multiple_of() > a.multiple_of() ? b : a;
}

Dim Product(std::span<const Dim> dims) {
  Dim product = 1;
  for (Dim dim : dims) product *= dim;
  return product;
}

Dims DenseStrides(std::span<const Dim> dims) {
  Dims strides(dims.size(), 1);
  for (size_t axis = dims.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * dims[axis];
  return strides;
}

bool AnyVaries(std::span<const Dim> dims) { return std::ranges::any_of(dims, &Dim::varies); }

Shape ToShape(std::span<const Dim> dims) {
  Shape shape;
  for (Dim dim : dims) shape.push_back(dim.value());
  return shape;
}

Dims ToDims(std::span<const int64_t> shape) { return {shape.begin(), shape.end()}; }

std::string ToString(Dim dim) {
  if (dim.slot() >= 0) return absl::StrCat("$", dim.slot());
  return absl::StrCat(dim.value(), dim.varies() ? "?" : "");
}

}  // namespace subjit
