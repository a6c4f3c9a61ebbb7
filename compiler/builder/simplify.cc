#include "compiler/builder/simplify.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/builder/builder.h"
#include "compiler/ir/index_fault.h"
#include "compiler/ir/verify.h"

namespace subjit::ir {
namespace {

using ops::Value;
using Rewrite = std::optional<Value>;
using Values = absl::InlinedVector<Value, 4>;

bool IsEmpty(const Dims& dims) { return std::ranges::count(dims, Dim(0)) > 0; }

const View* AsView(Value value) { return value.instruction().As<View>(); }

// The one-element Literal that every element of `value` equals, if there is one.
const Literal* AsSplat(Value value) {
  if (AsView(value) != nullptr) value = value.operand(0);
  const auto* literal = value.instruction().As<Literal>();
  return literal != nullptr && literal->value.size() == 1 ? literal : nullptr;
}

// Whether `x op y` is always x.
bool IsRightIdentity(Fn fn, Value y) {
  const std::optional<double> value = AsFixedSplat(y);
  if (!value) return false;
  if (fn == Fn::kMul || fn == Fn::kDiv) return *value == 1;
  // Adding +0 would clear the sign of -0.
  if (fn == Fn::kAdd) return *value == 0 && (!IsFloat(y.dtype()) || std::signbit(*value));
  if (fn == Fn::kSub) return *value == 0 && !std::signbit(*value);
  if (fn == Fn::kAnd) return y.dtype() == DType::kBool && *value == 1;
  return fn == Fn::kOr && *value == 0;
}

// Whether every `from` is a `to` of the same kind, so that a cast between them can be skipped.
bool Widens(DType from, DType to) {
  return from == DType::kBool || (Info(from).kind == Info(to).kind && SizeOf(from) < SizeOf(to));
}

// Whether kernels may hold it with more digits than its dtype has, which a cast must then remove.
bool MayBeUnrounded(Value value) {
  while (AsView(value) != nullptr || value.instruction().Is<Reshape>()) value = value.operand(0);
  return IsNarrowFloat(value.dtype()) && !value.instruction().operands.empty() &&
         !IsFn(value, Fn::kCast);
}

// Sorts the terms, merges those of one pair of axes, and drops those that add nothing.
void Canonicalize(View& view, const Dims& dims) {
  const auto axes = [](const View::Term& t) { return std::pair(t.result_axis, t.operand_axis); };
  std::ranges::sort(view.terms, {}, axes);
  decltype(view.terms) terms;
  for (const View::Term& term : view.terms) {
    if (dims[term.result_axis].Is(1)) continue;
    if (!terms.empty() && axes(terms.back()) == axes(term)) {
      terms.back().step += term.step;
    } else {
      terms.push_back(term);
    }
    if (Same(terms.back().step, 0)) terms.pop_back();
  }
  view.terms = std::move(terms);
}

// The view that does `inner` and then `outer`.
View Compose(const View& inner, const View& outer) {
  View view{.offsets = inner.offsets};
  for (const View::Term& first : inner.terms) {
    const Dim offset = outer.offsets[first.result_axis];
    if (!offset.Is(0)) view.offsets[first.operand_axis] += first.step * offset;
    for (const View::Term& second : outer.terms) {
      if (second.operand_axis != first.result_axis) continue;
      view.terms.push_back({second.result_axis, first.operand_axis, first.step * second.step});
    }
  }
  return view;
}

// The canonical view between two shapes that differ only by 1s.
std::optional<View> ViewAddingOnes(const Dims& from, const Dims& to) {
  View view{.offsets = Dims(from.size(), 0)};
  int i = 0;
  for (int j = 0; j < to.size(); ++j) {
    if (to[j].Is(1)) continue;
    while (i < from.size() && from[i].Is(1)) ++i;
    if (i == from.size() || !Same(from[i], to[j])) return std::nullopt;
    view.terms.push_back({j, i++, 1});
  }
  while (i < from.size() && from[i].Is(1)) ++i;
  return i == from.size() ? std::optional(std::move(view)) : std::nullopt;
}

// Whether a canonical view keeps every element, in order.
bool OnlyAddsOnes(const View& view, const Dims& from, const Dims& to) {
  const std::optional<View> plain = ViewAddingOnes(from, to);
  return plain && std::ranges::equal(view.terms, plain->terms, [](const auto& a, const auto& b) {
           return a.result_axis == b.result_axis && a.operand_axis == b.operand_axis &&
                  Same(a.step, b.step);
         });
}

// The permutation, if `value` is a view that does nothing else.
std::optional<Axes> AsTransposition(Value value) {
  const View* view = AsView(value);
  if (view == nullptr || value.operand(0).rank() != value.rank()) return std::nullopt;
  const Dims& from = value.operand(0).dims();
  Axes order(value.rank(), -1);
  for (const auto [to, axis, step] : view->terms) {
    if (!step.Is(1) || order[to] >= 0 || !Same(from[axis], value.dim(to))) return std::nullopt;
    order[to] = axis;
  }
  for (int to = 0, axis = 0; to < value.rank(); ++to) {
    if (!value.dim(to).Is(1)) continue;
    while (axis < value.rank() && !from[axis].Is(1)) ++axis;
    order[to] = axis++;
  }
  if (!std::ranges::is_permutation(order, ops::AxisRange(0, value.rank()))) return std::nullopt;
  return order;
}

class Rewriter {
 public:
  Rewriter(Builder& builder, absl::Span<const Value> operands, const Type& type)
      : builder_(builder), operands_(operands), type_(type) {}

  Rewrite operator()(const Parameter& /*parameter*/) const { return std::nullopt; }
  Rewrite operator()(const Iota& /*iota*/) const { return std::nullopt; }
  Rewrite operator()(const Sort& /*sort*/) const { return std::nullopt; }
  Rewrite operator()(const ScoreDot& /*dot*/) const { return std::nullopt; }
  Rewrite operator()(const Attention& /*attention*/) const { return std::nullopt; }
  Rewrite operator()(const Call& /*call*/) const { return std::nullopt; }
  Rewrite operator()(const Result& /*result*/) const { return std::nullopt; }
  Rewrite operator()(const Dot& /*dot*/) const { return EmptySum(); }
  Rewrite operator()(const Convolution& /*convolution*/) const { return EmptySum(); }

  Rewrite operator()(Literal& literal) const {
    if (!AnyVaries(literal.sizes)) literal.sizes.clear();
    return std::nullopt;
  }

  Rewrite operator()(const Elementwise& elementwise) const {
    if (Rewrite simpler = ApplyAlgebra(elementwise.fn)) return simpler;
    return ApplyBeforeBroadcast(elementwise);
  }

  Rewrite operator()(View& view) const {
    Canonicalize(view, type_.dims);
    if (const View* inner = AsView(x())) {
      return builder_.Add(Compose(*inner, view), {x().operand(0)}, type_);
    }
    if (OnlyAddsOnes(view, x().dims(), type_.dims)) {
      if (IsLikeOperand()) return x();
      if (x().instruction().Is<Reshape>()) return builder_.Add(Reshape{}, {x().operand(0)}, type_);
    }
    if (view.terms.empty() && x().instruction().Is<Literal>() && x().rank() > 0 &&
        !type_.size().Is(1)) {
      return Fill(builder_.Add(view, {x()}, {type_.dtype, {}}));
    }
    return std::nullopt;
  }

  Rewrite operator()(const Reshape& /*reshape*/) const {
    if (std::optional<View> view = ViewAddingOnes(x().dims(), type_.dims)) {
      return builder_.Add(*std::move(view), {x()}, type_);
    }
    const View* view = AsView(x());
    if (view != nullptr && view->terms.empty()) return builder_.Add(*view, {x().operand(0)}, type_);
    if (x().instruction().Is<Reshape>() ||
        (view != nullptr && OnlyAddsOnes(*view, x().operand(0).dims(), x().dims()))) {
      return builder_.Add(Reshape{}, {x().operand(0)}, type_);
    }
    return std::nullopt;
  }

  Rewrite operator()(const Pad& /*pad*/) const {
    if (IsEmpty(x().dims())) return Fill(operands_[1]);
    return Same(x().dims(), type_.dims) ? Rewrite(x()) : std::nullopt;
  }

  Rewrite operator()(const Concat& concat) const {
    Values pieces;
    for (Value piece : operands_) {
      if (piece.dim(concat.axis) != 0) pieces.push_back(piece);
    }
    if (pieces.size() == 1) return pieces[0];
    if (pieces.size() < operands_.size()) return builder_.Add(concat, pieces, type_);
    return std::nullopt;
  }

  // With indices that are each one number, or a view of an Iota, it is a view.
  Rewrite operator()(const Gather& /*gather*/) const {
    if (IsEmpty(x().dims())) return FailToIndex();
    View view;
    for (int axis = 0; axis < x().rank(); ++axis) {
      const Value index = operands_[axis + 1];
      const View* positions = AsView(index);
      if (const Literal* literal = AsSplat(index)) {
        view.offsets.push_back((*literal)[0]);
      } else if (index.instruction().Is<Iota>()) {
        view.offsets.emplace_back(0);
        view.terms.push_back({0, axis, 1});
      } else if (positions != nullptr && index.operand(0).instruction().Is<Iota>()) {
        view.offsets.push_back(positions->offsets[0]);
        for (const View::Term& term : positions->terms) {
          view.terms.push_back({term.result_axis, axis, term.step});
        }
      } else {
        return std::nullopt;
      }
    }
    if (!IsInBounds(view, x().dims(), type_.dims)) return FailToIndex(view);
    return builder_.Add(std::move(view), {x()}, type_);
  }

  Rewrite operator()(const Scatter& scatter) const {
    if (IsEmpty(operands_[1].dims())) return x();
    if (IsEmpty(x().dims())) return FailToIndex();
    if (x().rank() == 0 && operands_[1].rank() == 0) {
      return scatter.combine ? ops::Apply(*scatter.combine, {x(), operands_[1]}) : operands_[1];
    }
    // Beneath a transposition, it can update the tensor where that lies.
    const std::optional<Axes> order = AsTransposition(x());
    if (!order) return std::nullopt;
    Values operands(operands_.begin(), operands_.end());
    operands[0] = x().operand(0);
    for (int axis = 0; axis < x().rank(); ++axis)
      operands[2 + (*order)[axis]] = operands_[2 + axis];
    return ops::Transpose(builder_.Add(scatter, operands, operands[0].type()), *order);
  }

  Rewrite operator()(const Reduce& reduce) const {
    if (IsEmpty(x().dims())) return Fill(builder_.Constant(Identity(reduce.combine, type_.dtype)));
    if (std::ranges::all_of(reduce.axes, [&](int axis) { return x().dim(axis).Is(1); })) {
      return builder_.Add(Reshape{}, {x()}, type_);
    }
    return std::nullopt;
  }

  Rewrite operator()(const Scan& scan) const {
    return x().dim(scan.axis).Is(1) ? Rewrite(x()) : std::nullopt;
  }

 private:
  Value x() const { return operands_[0]; }

  Value Fill(Value scalar) const { return builder_.Add(View{}, {scalar}, type_); }

  Value FailToIndex() const {
    return builder_.Fail(absl::OutOfRangeError("index out of range: no index is valid for " +
                                               Describe(x()) + ", which is empty"));
  }

  // For a view that is not in bounds.
  Value FailToIndex(const View& view) const {
    Dims lowest = view.offsets;
    Dims highest = lowest;
    for (const auto [result_axis, axis, step] : view.terms)
      (step.example() < 0 ? lowest : highest)[axis] += step * (type_.dims[result_axis] - 1);
    int axis = 0;
    while (axis + 1 < x().rank() && lowest[axis] >= 0 && highest[axis] < x().dim(axis)) ++axis;
    const Dim index = lowest[axis] < 0 ? lowest[axis] : highest[axis];
    return builder_.Fail(
        IndexOutOfRange(index.example(), x().dim(axis).example(), /*counts_from_end=*/false));
  }

  Rewrite EmptySum() const {
    if (!IsEmpty(operands_[0].dims()) && !IsEmpty(operands_[1].dims())) return std::nullopt;
    return builder_.Full(type_.dtype, type_.dims, 0);
  }

  // A varying slice that happens to take a whole fixed axis stays, as it does for other lengths.
  bool IsLikeOperand() const {
    return std::ranges::equal(type_.dims, x().dims(), [](Dim result, Dim operand) {
      return Same(result, operand) && (operand.varies() || !result.varies());
    });
  }

  Rewrite ApplyAlgebra(Fn fn) const {
    if (fn == Fn::kCast || fn == Fn::kBitcast) {
      if (x().dtype() == type_.dtype) return x();
      if (fn == Fn::kBitcast && IsFn(x(), fn) && IsCoded(x().dtype()))
        return ops::Bitcast(x().operand(0), type_.dtype);
      if (fn == Fn::kCast && IsFn(x(), fn) && Widens(x().operand(0).dtype(), x().dtype()) &&
          !MayBeUnrounded(x().operand(0))) {
        return ops::Cast(x().operand(0), type_.dtype);
      }
    } else if (fn == Fn::kNeg || fn == Fn::kNot) {
      if (IsFn(x(), fn)) return x().operand(0);
    } else if (fn == Fn::kSelect) {
      if (std::optional<double> condition = AsFixedSplat(x())) {
        return operands_[*condition != 0 ? 1 : 2];
      }
      if (operands_[1].id() == operands_[2].id()) return operands_[1];
    } else if (operands_.size() == 2) {
      if (IsRightIdentity(fn, operands_[1])) return x();
      if (fn != Fn::kSub && fn != Fn::kDiv && IsRightIdentity(fn, x())) return operands_[1];
      if (fn == Fn::kDiv) return DivideByPowerOfTwo();
    }
    return std::nullopt;
  }

  Rewrite DivideByPowerOfTwo() const {
    constexpr int kMaxExponent = 14;  // The reciprocal is normal even as a float16.
    const std::optional<double> divisor = AsFixedSplat(operands_[1]);
    int exponent = 0;
    if (!IsFloat(type_.dtype) || !divisor || std::frexp(*divisor, &exponent) != 0.5 ||
        std::abs(exponent) > kMaxExponent) {
      return std::nullopt;
    }
    return x() * (1 / *divisor);
  }

  Rewrite ApplyBeforeBroadcast(const Elementwise& elementwise) const {
    if (!std::ranges::all_of(operands_, AsView)) return std::nullopt;
    Dims dims(type_.rank(), 1);
    for (Value operand : operands_) {
      for (const View::Term& term : AsView(operand)->terms) {
        dims[term.result_axis] = type_.dims[term.result_axis];
      }
    }
    if (Same(dims, type_.dims)) return std::nullopt;
    Values narrow;
    for (Value operand : operands_) {
      narrow.push_back(
          builder_.Add(*AsView(operand), {operand.operand(0)}, {operand.dtype(), dims}));
    }
    return ops::Broadcast(builder_.Add(elementwise, narrow, {type_.dtype, dims}), type_.dims);
  }

  Builder& builder_;
  absl::Span<const Value> operands_;
  const Type& type_;
};

}  // namespace

bool IsFn(Value value, Fn fn) {
  const auto* elementwise = value.instruction().As<Elementwise>();
  return elementwise != nullptr && elementwise->fn == fn;
}

std::optional<double> AsFixedSplat(Value value) {
  const Literal* literal = AsSplat(value);
  if (literal == nullptr || literal->varies(0)) return std::nullopt;
  return literal->value.GetDouble(0);
}

std::optional<Value> Simplify(Builder& builder, Primitive& primitive,
                              absl::Span<const Value> operands, const Type& type) {
  // A Scatter looks at its updates first, which have nowhere to go in an empty tensor.
  if (IsEmpty(type.dims) && !std::holds_alternative<Parameter>(primitive) &&
      !std::holds_alternative<Literal>(primitive) && !std::holds_alternative<Scatter>(primitive)) {
    return builder.Add(Literal{Tensor(type.dtype, ExampleShape(type.dims), nullptr)}, {}, type);
  }
  return std::visit(Rewriter(builder, operands, type), primitive);
}

}  // namespace subjit::ir
