// Tensor arithmetic that builds primitives.
//
//   Value Softmax(Value x, int axis) {
//     Value e = Exp(x - Reduce(Fn::kMax, x, {axis}, kKeepDims));
//     return e * (1 / Sum(e, {axis}, kKeepDims));
//   }
//
// Operands broadcast as in NumPy, dtypes never convert by themselves, and axes are never negative.
// A mistake is recorded in the Builder, and from then on every function gives a float32 scalar: use
// dim(), which takes any axis, or check Builder::ok() before indexing the dims() of a result.
//
// ops::Reshape is the operation, and ir::Reshape the primitive that it may make.

#ifndef SUBJIT_COMPILER_BUILDER_VALUE_H_
#define SUBJIT_COMPILER_BUILDER_VALUE_H_

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "compiler/ir/function.h"

namespace subjit::ir {
class Builder;
}  // namespace subjit::ir

namespace subjit::ops {

class Operand;

// The result of an instruction. It, and all that it returns, is valid until Builder::Finish.
class Value {
 public:
  // A place to assign to, with no other use.
  Value() = default;

  ir::Builder& builder() const { return *builder_; }
  ir::Id id() const { return id_; }
  const ir::Instruction& instruction() const { return *instruction_; }
  Value operand(int position) const;

  const ir::Type& type() const { return instruction_->type; }
  DType dtype() const { return type().dtype; }
  const Dims& dims() const { return type().dims; }
  int rank() const { return type().rank(); }
  Dim size() const { return type().size(); }

  // A negative axis counts from the end. An axis that does not exist has extent 1.
  Dim dim(int axis) const {
    if (axis < 0) axis += rank();
    return axis >= 0 && axis < rank() ? dims()[axis] : Dim(1);
  }

  friend Value operator+(Operand a, Operand b);
  friend Value operator-(Operand a, Operand b);
  friend Value operator*(Operand a, Operand b);
  friend Value operator/(Operand a, Operand b);
  friend Value operator%(Operand a, Operand b);
  friend Value operator&(Operand a, Operand b);
  friend Value operator|(Operand a, Operand b);
  friend Value operator^(Operand a, Operand b);
  friend Value operator<(Operand a, Operand b);
  friend Value operator<=(Operand a, Operand b);
  friend Value operator>(Operand a, Operand b);
  friend Value operator>=(Operand a, Operand b);

 private:
  friend class ir::Builder;
  Value(ir::Builder* builder, const ir::Instruction* instruction, ir::Id id)
      : builder_(builder), instruction_(instruction), id_(id) {}

  ir::Builder* builder_ = nullptr;
  const ir::Instruction* instruction_ = nullptr;
  ir::Id id_ = -1;
};

// A Value, or a plain number that takes the dtype of the Value beside it.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor): so that `2 * x + 1` needs no ceremony.
  Operand(Value value) : content_(value) {}
  Operand(Dim number) : content_(number) {}
  Operand(double number) : content_(number) {}
  template <std::integral Integer>
  Operand(Integer number) : content_(Dim(static_cast<int64_t>(number))) {}
  // NOLINTEND(google-explicit-constructor)

  const Value* value() const { return std::get_if<Value>(&content_); }

  // The Value, or the number as a scalar of `peer`'s dtype.
  Value Beside(Value peer) const;

 private:
  std::variant<Value, Dim, double> content_;
};

// For messages: "float32[2,3]" and "[2,3]".
std::string Describe(Value x);
std::string Describe(const Dims& dims);

// Elementwise functions, as compiler/ir/elementwise.h defines them.

// Any function but Cast and Bitcast. At least one operand other than a condition is a Value.
Value Apply(Fn fn, absl::Span<const Operand> operands);

Value Cast(Value x, DType dtype);
Value Bitcast(Value x, DType dtype);

// Casts a 16-bit float to float32.
inline Value Widen(Value x) { return Cast(x, ComputeType(x.dtype())); }

inline Value operator-(Value x) { return Apply(Fn::kNeg, {x}); }
inline Value Not(Value x) { return Apply(Fn::kNot, {x}); }
inline Value Abs(Value x) { return Apply(Fn::kAbs, {x}); }
inline Value Floor(Value x) { return Apply(Fn::kFloor, {x}); }
inline Value Ceil(Value x) { return Apply(Fn::kCeil, {x}); }
inline Value Round(Value x) { return Apply(Fn::kRound, {x}); }
inline Value Sqrt(Value x) { return Apply(Fn::kSqrt, {x}); }
inline Value Exp(Value x) { return Apply(Fn::kExp, {x}); }
inline Value Expm1(Value x) { return Apply(Fn::kExpm1, {x}); }
inline Value Log(Value x) { return Apply(Fn::kLog, {x}); }
inline Value Log1p(Value x) { return Apply(Fn::kLog1p, {x}); }
inline Value Sigmoid(Value x) { return Apply(Fn::kSigmoid, {x}); }
inline Value Erf(Value x) { return Apply(Fn::kErf, {x}); }
inline Value Sin(Value x) { return Apply(Fn::kSin, {x}); }
inline Value Cos(Value x) { return Apply(Fn::kCos, {x}); }
inline Value Tanh(Value x) { return Apply(Fn::kTanh, {x}); }
inline Value Pow(Value x, Operand y) { return Apply(Fn::kPow, {x, y}); }
inline Value Max(Value x, Operand y) { return Apply(Fn::kMax, {x, y}); }
inline Value Min(Value x, Operand y) { return Apply(Fn::kMin, {x, y}); }
inline Value Equal(Value x, Operand y) { return Apply(Fn::kEqual, {x, y}); }
inline Value IsNan(Value x) { return Not(Equal(x, x)); }
inline Value Clamp(Value x, Operand low, Operand high) { return Min(Max(x, low), high); }
// The Sqrt of a sum of squares. At 0 its gradient is 0, as that of PyTorch's norms is.
inline Value RootOfSquares(Value x) { return Apply(Fn::kSelect, {Equal(x, 0), 0, Sqrt(x)}); }
inline Value MulAdd(Value a, Operand b, Operand c) { return Apply(Fn::kMulAdd, {a, b, c}); }
inline Value Select(Value condition, Operand if_true, Operand if_false) {
  return Apply(Fn::kSelect, {condition, if_true, if_false});
}

// Layout.

// The dims that `a` and `b` broadcast to, or nothing if they do not.
std::optional<Dims> BroadcastDims(const Dims& a, const Dims& b);

Value Broadcast(Value x, const Dims& dims);

// Broadcasts so that axis i of `x` becomes axis axes[i] of the result.
Value Broadcast(Value x, const Dims& dims, const ir::Axes& axes);

// Axis i of the result is axis permutation[i] of `x`.
Value Transpose(Value x, const ir::Axes& permutation);
Value MoveAxis(Value x, int from, int to);

Value Reshape(Value x, Dims dims);

// Inserts, or drops, an axis of extent 1.
Value Unsqueeze(Value x, int axis);
Value Squeeze(Value x, int axis);

// Positions start, start + step, ... of `axis`, `count` in all.
Value Slice(Value x, int axis, Dim start, Dim count, Dim step = 1);
Value Reverse(Value x, int axis);

// `axis` becomes `count` windows, and a new last axis runs over each one's `size` elements.
Value Window(Value x, int axis, Dim count, Dim size, Dim stride = 1, Dim dilation = 1);

Value View(Value x, ir::View view, Dims dims);

// One amount per axis; a negative one crops.
Value Pad(Value x, const Dims& before, const Dims& after, Operand fill);
Value PadAxis(Value x, int axis, Dim before, Dim after, Operand fill);

// Requires a piece.
Value Concat(absl::Span<const Value> pieces, int axis);

// Indexing. Indices are integers, and a negative one is out of range.

// As int64, with `extent` added to those that are negative.
Value WrapIndices(Value indices, Dim extent);

// x[indices[0], indices[1], ...], with one tensor per axis. They broadcast together.
Value Gather(Value x, absl::Span<const Value> indices);

// NumPy's take: the axes of `indices` replace `axis`.
Value Take(Value x, int axis, Value indices);

// NumPy's take_along_axis, without broadcasting: the result has the dims of `indices`.
Value TakeAlong(Value x, int axis, Value indices);

// `indices` for `axis`, and each element's own position for the other axes.
std::vector<Value> IndicesAlong(int axis, Value indices);

// The indices broadcast to the dims of `updates`.
Value Scatter(Value x, Value updates, absl::Span<const Value> indices,
              std::optional<Fn> combine = std::nullopt);

// Reductions and contractions.

inline constexpr bool kKeepDims = true;

// The axes first, first + 1, ..., last - 1.
ir::Axes AxisRange(int first, int last);

// `axes` may come in any order.
Value Reduce(Fn combine, Value x, ir::Axes axes, bool keep_dims = false);
Value Sum(Value x, const ir::Axes& axes, bool keep_dims = false);
Value Mean(Value x, const ir::Axes& axes, bool keep_dims = false);

// The position of the first, or last, extreme along `axis`. `combine` is Max or Min; NaN wins.
Value ArgReduce(Fn combine, Value x, int axis, bool keep_dims = false, bool last = false);

Value Softmax(Value x, const ir::Axes& axes);
Value LogSoftmax(Value x, const ir::Axes& axes);

Value Scan(Fn combine, Value x, int axis);

// The first `count` positions that sort the last axis.
Value Sort(Value x, Dim count, bool descending);

Value Dot(Value a, Value b, int batch_rank = 0, int contracted_rank = 1);

// A tensor whose axes have distinct labels, as in Einstein's notation.
struct Labeled {
  Value value;
  ir::Axes labels;
};

// Sums over the axes that `labels` leaves out, and puts the rest in that order.
Value Arrange(const Labeled& x, const ir::Axes& labels);

// The product of `a` and `b`, summed over the labels that are not `kept`. An extent of 1
// broadcasts.
Labeled Contract(Labeled a, Labeled b, const ir::Axes& kept);

// NumPy's matmul. An operand is never broadcast along the other's batch axes.
Value MatMul(Value a, Value b);

Value Convolution(Value a, Value b, ir::Convolution convolution, Dims dims);

}  // namespace subjit::ops

#endif  // SUBJIT_COMPILER_BUILDER_VALUE_H_
