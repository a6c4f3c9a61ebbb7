// Sizes that know whether they change from one call to the next.
//
// A program is planned for concrete shapes, but its kernels are shared between shapes: whatever
// varies reaches a kernel as a run-time parameter, and the rest is baked into its code. A Dim is a
// concrete integer plus that knowledge, which spreads through arithmetic:
//
//   Dim length = Dim::Varying(100);
//   Dim stride = length * 384;         // 38400: varies, and is always a multiple of 384.
//   Dim width = FloorDiv(stride, length);  // 384: fixed.
//
// The knowledge decides only how widely a kernel is shared, never whether it is right: a kernel's
// key holds all that was baked. Comparisons look at values alone. Arithmetic saturates.

#ifndef SUBJIT_COMPILER_IR_DIM_H_
#define SUBJIT_COMPILER_IR_DIM_H_

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/container/inlined_vector.h"
#include "graph/tensor.h"
#include "support/encoding.h"

namespace subjit {

class Dim {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): a plain integer is a fixed size.
  constexpr Dim(int64_t value = 0) : value_(value) {}

  // Requires that `multiple_of` is positive and divides `value`.
  static Dim Varying(int64_t value, int64_t multiple_of = 1);

  int64_t value() const { return value_; }
  bool varies() const { return multiple_of_ != 0; }

  // Whether it is fixed at `value`.
  bool Is(int64_t value) const { return !varies() && value_ == value; }

  // The largest known divisor of every value that it takes. It is 0 for a fixed zero.
  int64_t multiple_of() const;
  bool IsMultipleOf(int64_t divisor) const { return multiple_of() % divisor == 0; }

  // Code generators see a varying size only as the position of a kernel parameter, with its value
  // erased, so that they cannot bake what the key leaves out.
  Dim AsParameter(int slot) const;
  int slot() const { return slot_; }

  friend bool operator==(Dim a, Dim b) { return a.value_ == b.value_; }
  friend std::strong_ordering operator<=>(Dim a, Dim b) { return a.value_ <=> b.value_; }

  SUBJIT_FIELDS(value_, multiple_of_, slot_)

 private:
  int64_t value_;
  int32_t multiple_of_ = 0;  // 0 if fixed.
  int32_t slot_ = -1;
};

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator-(Dim a);
Dim operator*(Dim a, Dim b);
inline Dim& operator+=(Dim& a, Dim b) { return a = a + b; }
inline Dim& operator*=(Dim& a, Dim b) { return a = a * b; }

// Division by zero gives 0.
Dim FloorDiv(Dim a, Dim b);
Dim CeilDiv(Dim a, Dim b);
Dim Min(Dim a, Dim b);
Dim Max(Dim a, Dim b);

// a / b, if it divides by construction: a length that merely happens to be 96 is no multiple of 32.
std::optional<Dim> ExactDiv(Dim a, Dim b);

// Of two sizes that are known to be equal, the one that says more.
Dim Unify(Dim a, Dim b);

using Dims = absl::InlinedVector<Dim, 4>;

Dim Product(std::span<const Dim> dims);
Dims DenseStrides(std::span<const Dim> dims);
bool AnyVaries(std::span<const Dim> dims);
Shape ToShape(std::span<const Dim> dims);
Dims ToDims(std::span<const int64_t> shape);

// "384" if fixed, "100?" if varying, and "$2" for a parameter.
std::string ToString(Dim dim);

}  // namespace subjit

#endif  // SUBJIT_COMPILER_IR_DIM_H_
