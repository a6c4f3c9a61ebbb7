// The rule of each primitive.

#include <utility>
#include <variant>
#include <vector>

#include "compiler/transforms/vjp/rules.h"

namespace subjit::vjp {
namespace {

using ops::AxisRange;
using ops::kKeepDims;
using ops::Value;

// A scatter makes the updates of one row one after another, so for this few rows sums are faster.
constexpr int64_t kMostSummedRows = 4;

// The product of the other factors. `product` leaves out those that are zero, which `zeros` counts.
Value OtherFactors(Value x, Value product, Value zeros) {
  return Select(Equal(x, 0), Select(Equal(zeros, 1), product, 0),
                Select(Equal(zeros, 0), product / x, 0));
}

Value OneForZero(Value x) { return Select(Equal(x, 0), 1, x); }
Value CountZero(Value x) { return Cast(Equal(x, 0), x.dtype()); }
Value IsExtreme(Value x, Value extreme) { return Equal(x, extreme) | IsNan(x); }

Value SumFromEnd(Value x, int axis) {
  return Reverse(Scan(Fn::kAdd, Reverse(x, axis), axis), axis);
}

ir::Axes Joined(ir::Axes a, const ir::Axes& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

class Rules {
 public:
  Rules(Backprop& backprop, Value y, Value dy)
      : backprop_(backprop), builder_(y.builder()), y_(y), dy_(dy) {}

  void operator()(const ir::Elementwise& /*fn*/) { PullBackElementwise(backprop_, y_, dy_); }
  void operator()(const ir::View& /*view*/) { backprop_.Add(x(), TransposeView(y_, dy_)); }
  void operator()(const ir::Reshape& /*reshape*/) { backprop_.Add(x(), Reshape(dy_, x().dims())); }

  void operator()(const ir::Pad& pad) {
    Value inside = dy_;
    for (int axis = 0; axis < y_.rank(); ++axis)
      inside = Slice(inside, axis, pad.before[axis], x().dim(axis));
    backprop_.Add(x(), inside);
    Give(1, [&] {
      const Value is_fill = builder_.Add(
          pad, {builder_.Full(DType::kBool, x().dims(), 0), builder_.Scalar(DType::kBool, 1)},
          {DType::kBool, y_.dims()});
      return Sum(Select(is_fill, dy_, 0), AxisRange(0, y_.rank()));
    });
  }

  void operator()(const ir::Concat& concat) {
    Dim start = 0;
    for (const Value piece : Operands(0)) {
      backprop_.Add(piece, Slice(dy_, concat.axis, start, piece.dim(concat.axis)));
      start += piece.dim(concat.axis);
    }
  }

  void operator()(const ir::Gather& /*gather*/) {
    const std::optional<Value> sums = SumForEachRow();
    backprop_.Add(x(), sums ? *sums : Scatter(Zeros(x()), dy_, Operands(1), Fn::kAdd));
  }

  void operator()(const ir::Scatter& scatter) {
    const std::vector<Value> indices = Operands(2);
    const Value updates = y_.operand(1);
    const auto at_updates = [&](Value value) { return Gather(value, indices); };
    if (!scatter.combine) {
      Give(0, [&] { return Scatter(dy_, Zeros(updates), indices); });
      Give(1, [&] {
        const Value order = Reshape(builder_.Iota(updates.size()), updates.dims());
        const Value last = Scatter(builder_.Full(DType::kInt64, y_.dims(), -1), order, indices);
        return Select(Equal(at_updates(last), order), at_updates(dy_), 0);
      });
    } else if (scatter.combine == Fn::kAdd) {
      backprop_.Add(x(), dy_);
      Give(1, [&] { return at_updates(dy_); });
    } else if (scatter.combine == Fn::kMul) {
      const Value old = Widen(x());
      const Value factors = Widen(updates);
      const Value product = Scatter(OneForZero(old), OneForZero(factors), indices, Fn::kMul);
      const Value zeros = Scatter(CountZero(old), CountZero(factors), indices, Fn::kAdd);
      Give(0, [&] { return dy_ * OtherFactors(old, product, zeros); });
      Give(1, [&] {
        return at_updates(dy_) * OtherFactors(factors, at_updates(product), at_updates(zeros));
      });
    } else {
      const Value stays = IsExtreme(x(), y_);
      const Value wins = IsExtreme(updates, at_updates(y_));
      const Value share =
          dy_ / Scatter(Cast(stays, dy_.dtype()), Cast(wins, dy_.dtype()), indices, Fn::kAdd);
      Give(0, [&] { return Select(stays, share, 0); });
      Give(1, [&] { return Select(wins, at_updates(share), 0); });
    }
  }

  void operator()(const ir::Reduce& reduce) {
    const auto over_axes = [&](Fn combine, Value value) {
      return Reduce(combine, value, reduce.axes, kKeepDims);
    };
    Dims kept = x().dims();
    for (const int axis : reduce.axes) kept[axis] = 1;
    const Value dy = Reshape(dy_, kept);
    const Value wide = Widen(x());
    if (reduce.combine == Fn::kAdd) {
      backprop_.Add(x(), dy);
    } else if (reduce.combine == Fn::kMul) {
      backprop_.Add(x(), dy * OtherFactors(wide, over_axes(Fn::kMul, OneForZero(wide)),
                                           over_axes(Fn::kAdd, CountZero(wide))));
    } else {
      const Value wins = IsExtreme(x(), Reshape(y_, kept));
      backprop_.Add(x(), Select(wins, dy / over_axes(Fn::kAdd, Cast(wins, dy.dtype())), 0));
    }
  }

  void operator()(const ir::Scan& scan) {
    const int axis = scan.axis;
    if (scan.combine == Fn::kAdd) {
      backprop_.Add(x(), SumFromEnd(dy_, axis));
    } else if (scan.combine == Fn::kMul) {
      // Only the factors up to the first zero matter.
      const Value wide = Widen(x());
      const Value zeros = Scan(Fn::kAdd, CountZero(wide), axis);
      const Value is_first_zero = Equal(wide, 0) & Equal(zeros, 1);
      const Value without_it = Scan(Fn::kMul, Select(is_first_zero, 1, wide), axis);
      backprop_.Add(x(), Select(Equal(zeros, 0), SumFromEnd(dy_ * Widen(y_), axis) / wide,
                                Select(is_first_zero, SumFromEnd(dy_ * without_it, axis), 0)));
    } else {
      const Value positions = builder_.Positions(y_.dim(axis), axis, y_.rank());
      const Value latest = Scan(Fn::kMax, Select(IsExtreme(x(), y_), positions, 0), axis);
      backprop_.Add(x(), Scatter(Zeros(x()), dy_, IndicesAlong(axis, latest), Fn::kAdd));
    }
  }

  void operator()(const ir::Dot& dot) {
    const Value a = x();
    const Value b = y_.operand(1);
    const DType dtype = a.dtype() == b.dtype() ? a.dtype() : dot.accumulator;
    const int end_of_m = a.rank() - dot.contracted_rank;
    const int end_of_n = a.rank() + y_.rank() - end_of_m;
    const ops::Labeled left = {Cast(a, dtype), AxisRange(0, a.rank())};
    const ops::Labeled right = {
        Cast(b, dtype), Joined(AxisRange(0, dot.batch_rank), AxisRange(end_of_m, end_of_n))};
    const ops::Labeled dy = {Cast(dy_, dtype),
                             Joined(AxisRange(0, end_of_m), AxisRange(a.rank(), end_of_n))};
    // A weight's gradient comes first, so that its collective can run beside the other product.
    Give(1, [&] { return Arrange(Contract(left, dy, right.labels), right.labels); });
    Give(0, [&] { return Arrange(Contract(dy, right, left.labels), left.labels); });
  }

  // The gradients are the form's two other derivatives, with `dy` in the place of the result.
  void operator()(const ir::Convolution& convolution) {
    using enum ir::Convolution::Direction;
    const Value a = x();
    const Value b = y_.operand(1);
    const Value dy = Cast(dy_, y_.dtype());
    const auto give = [&](int operand, ir::Convolution::Direction direction, Value p, Value q) {
      ir::Convolution other = convolution;
      other.direction = direction;
      Give(operand, [&] { return Convolution(p, q, other, y_.operand(operand).dims()); });
    };
    if (convolution.direction == kForward) {
      give(1, kBackwardWeight, a, dy);
      give(0, kBackwardData, dy, b);
    } else if (convolution.direction == kBackwardData) {
      give(1, kBackwardWeight, dy, a);
      give(0, kForward, dy, b);
    } else {
      give(1, kForward, a, dy);
      give(0, kBackwardData, b, dy);
    }
  }

  // The others give no floats, or only later passes make them.
  void operator()(const auto& /*other*/) { builder_.Fail(Internal("a primitive has no gradient")); }

 private:
  Value x() const { return y_.operand(0); }
  Value Zeros(Value like) const { return builder_.Full(dy_.dtype(), like.dims(), 0); }

  std::vector<Value> Operands(int first) const {
    std::vector<Value> operands;
    for (int i = first; i < y_.instruction().operands.size(); ++i)
      operands.push_back(y_.operand(i));
    return operands;
  }

  void Give(int operand, const auto& make) {
    if (backprop_.IsActive(y_.operand(operand))) backprop_.Add(y_.operand(operand), make());
  }

  // For a Gather that takes whole rows of a short table, such as that of BERT's token types.
  std::optional<Value> SumForEachRow() const {
    const int last = y_.rank() - 1;
    if (x().rank() != 2 || last < 1 || !AtMost(x().dim(0), kMostSummedRows) ||
        !Same(x().dim(1), y_.dim(last)) ||
        y_.operand(2).id() != Broadcast(builder_.Iota(x().dim(1)), y_.dims()).id()) {
      return std::nullopt;
    }
    const Value is_own = Equal(y_.operand(1), builder_.Positions(x().dim(0), 0, last + 2));
    return Sum(Select(is_own, dy_, 0), AxisRange(1, last + 1));
  }

  Backprop& backprop_;
  ir::Builder& builder_;
  const Value y_;
  const Value dy_;
};

}  // namespace

void PullBack(Backprop& backprop, Value y, Value dy) {
  std::visit(Rules(backprop, y, dy), y.instruction().primitive);
}

}  // namespace subjit::vjp
