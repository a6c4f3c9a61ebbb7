#include "compiler/ir/dim.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "compiler/ir/size_recorder.h"

namespace subjit {
namespace {

// The range is symmetric, so that negation and division cannot overflow.
constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

__extension__ using Wide = __int128;

int64_t Saturate(Wide value) {
  return static_cast<int64_t>(std::clamp<Wide>(value, -kLargest, kLargest));
}

using Operation = SizeRecorder::Operation;

// Null unless one of them is symbolic.
SizeRecorder* RecorderOf(Dim a, Dim b = 0) {
  return a.is_symbolic() || b.is_symbolic() ? SizeRecorder::Current() : nullptr;
}

// `value` is the result of `operation` on the examples.
Dim Result(Operation operation, Dim a, Dim b, Wide value, Wide multiple_of = 1) {
  const int64_t saturated = Saturate(value);
  if (!a.varies() && !b.varies()) return saturated;
  const Dim result = Dim::Varying(saturated, saturated == value ? Saturate(multiple_of) : 1);
  SizeRecorder* const recorder = RecorderOf(a, b);
  if (recorder == nullptr) return result;
  if (saturated == value) return recorder->Apply(operation, a, b, result);
  recorder->Pin(a);
  recorder->Pin(b);
  return result;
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

Dim Dim::AsVarying(int64_t multiple_of) const {
  Dim dim = Varying(value_, multiple_of);
  dim.reference_ = reference_;
  return dim;
}

Dim Dim::AsParameter(int slot) const {
  Dim dim = Varying(0, multiple_of_);
  dim.reference_ = slot;
  return dim;
}

void Dim::Pin() const {
  if (SizeRecorder* const recorder = RecorderOf(*this)) recorder->Pin(*this);
}

int64_t Dim::typical() const {
  SizeRecorder* const recorder = RecorderOf(*this);
  return recorder != nullptr ? recorder->Typical(*this) : value_;
}

bool operator==(Dim a, Dim b) {
  if (SizeRecorder* const recorder = RecorderOf(a, b)) recorder->RecordEquality(a, b);
  return a.example() == b.example();
}

bool operator<=(Dim a, Dim b) {
  if (SizeRecorder* const recorder = RecorderOf(a, b))
    recorder->RecordOrder(a, b, /*is_needed=*/true);
  return a.example() <= b.example();
}

bool AtMost(Dim a, Dim b) {
  SizeRecorder* const recorder = RecorderOf(a, b);
  return recorder != nullptr ? recorder->AtMost(a, b) : a.example() <= b.example();
}

Dim PositivePart(Dim amount) { return AtMost(amount, 0) ? 0 : Max(amount, 0); }

bool Same(Dim a, Dim b) {
  if (a.example() != b.example()) return false;
  SizeRecorder* const recorder = RecorderOf(a, b);
  return recorder == nullptr || recorder->Same(a, b);
}

bool Same(std::span<const Dim> a, std::span<const Dim> b) {
  return std::ranges::equal(a, b, [](Dim x, Dim y) { return Same(x, y); });
}

bool Divides(Dim a, Dim b) {
  if (a.example() != -1 && b.example() % a.example() != 0) return false;
  return RecorderOf(a, b) == nullptr || Same(FloorDiv(b, a) * a, b);
}

int64_t PowerOfTwoAbove(Dim dim) {
  const auto power = static_cast<int64_t>(
      std::bit_ceil<uint64_t>(std::clamp<int64_t>(dim.example(), 1, int64_t{1} << 60)));
  if (SizeRecorder* const recorder = RecorderOf(dim)) {
    recorder->RecordOrder(dim, power, /*is_needed=*/false);
    recorder->RecordOrder(dim, power / 2, /*is_needed=*/false);
  }
  return power;
}

Dim AsExtent(Dim dim) {
  if (dim.example() <= 1) return dim == dim.example() ? dim.example() : dim;
  SizeRecorder* const recorder = RecorderOf(dim);
  return recorder != nullptr ? recorder->AsExtent(dim) : dim;
}

Dim operator+(Dim a, Dim b) {
  return Result(Operation::kAdd, a, b, Wide{a.example()} + b.example(), CommonFactor(a, b));
}

Dim operator-(Dim a, Dim b) {
  return Result(Operation::kSub, a, b, Wide{a.example()} - b.example(), CommonFactor(a, b));
}

Dim operator-(Dim a) { return 0 - a; }

Dim operator*(Dim a, Dim b) {
  if (a.Is(0) || b.Is(0)) return 0;
  return Result(Operation::kMul, a, b, Wide{a.example()} * b.example(),
                Wide{a.multiple_of()} * b.multiple_of());
}

std::optional<Dim> ExactDiv(Dim a, Dim b) {
  if (b == 0 || a.example() < -kLargest || a.example() % b.example() != 0) return std::nullopt;
  if (a.Is(0)) return 0;
  const int64_t quotient = a.example() / b.example();
  const bool has_factor = a.IsMultipleOf(b.multiple_of());
  const int64_t factor = a.multiple_of() / b.multiple_of();
  if (SizeRecorder* const recorder = RecorderOf(a, b)) {
    const bool is_known = has_factor && !b.varies();
    if (!is_known && !recorder->Divides(b, a)) return std::nullopt;
    return Result(Operation::kFloorDiv, a, b, quotient, is_known ? factor : 1);
  }
  if (!has_factor || (b.varies() && !a.varies())) return std::nullopt;
  // Equal varying parts are taken to be one and the same size, which cancels.
  if (!a.varies() || (b.varies() && std::abs(quotient) == factor)) return quotient;
  return Dim::Varying(quotient, quotient % factor == 0 ? factor : 1);
}

Dim FloorDiv(Dim a, Dim b) {
  if (b == 0) return 0;
  if (std::optional<Dim> exact = ExactDiv(a, b)) return *exact;
  const Wide dividend = a.example();
  const bool round_down = dividend % b.example() != 0 && (dividend < 0) != (b.example() < 0);
  return Result(Operation::kFloorDiv, a, b, dividend / b.example() - (round_down ? 1 : 0));
}

Dim CeilDiv(Dim a, Dim b) {
  if (std::optional<Dim> exact = ExactDiv(a, b)) return *exact;
  // This form keeps a positive size's formula positive.
  const bool is_plain =
      a.is_symbolic() && !b.varies() && b > 0 && a.example() < kLargest - b.example();
  return is_plain ? FloorDiv(a + (b - 1), b) : -FloorDiv(-a, b);
}

Dim TruncateDiv(Dim a, Dim b) { return (a < 0) == (b < 0) ? FloorDiv(a, b) : CeilDiv(a, b); }

Dim Min(Dim a, Dim b) {
  return Result(Operation::kMin, a, b, std::min(a.example(), b.example()), CommonFactor(a, b));
}

Dim Max(Dim a, Dim b) {
  return Result(Operation::kMax, a, b, std::max(a.example(), b.example()), CommonFactor(a, b));
}

Dim Unify(Dim a, Dim b) {
  if (a != b || !a.varies()) return a;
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

Shape ExampleShape(std::span<const Dim> dims) {
  Shape shape;
  for (Dim dim : dims) shape.push_back(dim.example());
  return shape;
}

Shape TypicalShape(std::span<const Dim> dims) {
  Shape shape;
  for (Dim dim : dims) shape.push_back(dim.typical());
  return shape;
}

Dims ToDims(std::span<const int64_t> shape) { return {shape.begin(), shape.end()}; }

std::string ToString(Dim dim) {
  if (dim.slot() >= 0) return absl::StrCat("$", dim.slot());
  return absl::StrCat(dim.example(), dim.varies() ? "?" : "");
}

}  // namespace subjit
