// Sizes that know whether they change from one call to the next, and how.
//
// A program is planned for one call's sizes, and serves others too. A Dim is the integer of that
// call, and what is known of it in the others, which spreads through arithmetic:
//
//   Dim length = recorder.Input(100);
//   Dim stride = length * 384;             // 38400: varies, and is always a multiple of 384.
//   Dim width = FloorDiv(stride, length);  // 384: fixed.
//
// Whatever varies reaches a kernel as a run-time parameter, and the rest is baked into its code. A
// size that follows from the arguments' is symbolic. Each answer that planning gets about one
// becomes a guard, and the program serves the calls that pass its guards (size_recorder.h). So any
// code is right, and it is general if it asks only what it must:
//
//   a < b, a == b    the answer must stay the same
//   AtMost(a, b)     only a yes must
//   Same(a, b)       whether they are equal in every call, which needs no guard
//   a.typical()      for a choice that changes only speed
//   a.value()        the size must stay the same
//
// Arithmetic saturates.

#ifndef SUBJIT_COMPILER_IR_DIM_H_
#define SUBJIT_COMPILER_IR_DIM_H_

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

  // A number that is passed as a parameter, so that kernels which differ in it share their code.
  // Requires that `multiple_of` is positive and divides `value`.
  static Dim Varying(int64_t value, int64_t multiple_of = 1);

  // The same for any size.
  Dim AsVarying(int64_t multiple_of = 1) const;

  bool varies() const { return multiple_of_ != 0; }
  bool is_symbolic() const { return reference_ < kNone; }

  int64_t value() const {
    if (is_symbolic()) Pin();
    return value_;
  }

  // What it is in the call that is being planned. Nothing but a message may depend on it.
  int64_t example() const { return value_; }

  // What it is when each size of the arguments is in the middle between two powers of two.
  int64_t typical() const;

  // Whether it is fixed at `value`.
  bool Is(int64_t value) const { return !varies() && value_ == value; }

  // The largest known divisor of every value that it takes. It is 0 for a fixed zero.
  int64_t multiple_of() const;
  bool IsMultipleOf(int64_t divisor) const { return multiple_of() % divisor == 0; }

  // Code generators see a varying size only as the position of a kernel parameter, with its value
  // erased, so that they cannot bake what the key leaves out.
  Dim AsParameter(int slot) const;
  int slot() const { return is_symbolic() ? kNone : reference_; }

  SUBJIT_FIELDS(value_, multiple_of_, reference_)

 private:
  friend class SizeRecorder;
  static constexpr int32_t kNone = -1;

  void Pin() const;

  int64_t value_;
  int32_t multiple_of_ = 0;    // 0 if fixed.
  int32_t reference_ = kNone;  // From 0 up a slot, and below kNone one of the recorder's formulas.
};

bool operator==(Dim a, Dim b);
bool operator<=(Dim a, Dim b);
inline bool operator>=(Dim a, Dim b) { return b <= a; }
inline bool operator<(Dim a, Dim b) { return !(b <= a); }
inline bool operator>(Dim a, Dim b) { return b < a; }

// For a step that is optional: the code that follows a no must be right whatever the sizes are.
// It is no if the answer hangs on a remainder, so that odd and even sizes share a program.
bool AtMost(Dim a, Dim b);
bool Same(Dim a, Dim b);
bool Same(std::span<const Dim> a, std::span<const Dim> b);
inline bool IsOne(Dim dim) { return dim.example() == 1 && dim == 1; }

// Whether b is a multiple of a in every call. Requires that a is not 0.
bool Divides(Dim a, Dim b);

// The least power of two that is no smaller, for a choice that changes only speed.
int64_t PowerOfTwoAbove(Dim dim);

// An extent of 0 or 1 is fixed. A program that is planned for a larger one also serves 1.
Dim AsExtent(Dim dim);

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator-(Dim a);
Dim operator*(Dim a, Dim b);
inline Dim& operator+=(Dim& a, Dim b) { return a = a + b; }
inline Dim& operator*=(Dim& a, Dim b) { return a = a * b; }

// Division by zero gives 0.
Dim FloorDiv(Dim a, Dim b);
Dim CeilDiv(Dim a, Dim b);
Dim TruncateDiv(Dim a, Dim b);
Dim Min(Dim a, Dim b);
Dim Max(Dim a, Dim b);

// Max(amount, 0), which is a fixed 0 if AtMost(amount, 0).
Dim PositivePart(Dim amount);

// a / b, if it divides by construction: a length that merely happens to be 96 is no multiple of 32.
std::optional<Dim> ExactDiv(Dim a, Dim b);

// Of two sizes that are known to be equal, the one that says more.
Dim Unify(Dim a, Dim b);

using Dims = absl::InlinedVector<Dim, 4>;

Dim Product(std::span<const Dim> dims);
Dims DenseStrides(std::span<const Dim> dims);
bool AnyVaries(std::span<const Dim> dims);
Shape ToShape(std::span<const Dim> dims);
Shape ExampleShape(std::span<const Dim> dims);
Shape TypicalShape(std::span<const Dim> dims);
Dims ToDims(std::span<const int64_t> shape);

// "384" if fixed, "100?" if varying, and "$2" for a parameter.
std::string ToString(Dim dim);

}  // namespace subjit

#endif  // SUBJIT_COMPILER_IR_DIM_H_
