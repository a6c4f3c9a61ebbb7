#include "compiler/transforms/key_ranges.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "compiler/builder/builder.h"
#include "compiler/builder/simplify.h"

namespace subjit::transforms {
namespace {

using ir::AsFixedSplat;
using ir::IsFn;
using ops::Value;

// Masks are short formulas, and these searches branch.
constexpr int kMostSteps = 400;

// Beyond any key, and far from wrapping.
constexpr int64_t kFar = int64_t{1} << 40;

// large - small, cut to [-kFar, kFar].
Value Gap(Value small, Value large) {
  const auto distance = [](Value difference) {
    return Cast(Min(Cast(difference, DType::kUInt64), kFar), DType::kInt64);
  };
  return Select(small <= large, distance(large - small), -distance(small - large));
}

class RangeFinder {
 public:
  RangeFinder(Value scores, double hidden, bool searches)
      : builder_(scores.builder()),
        hidden_(hidden),
        most_searched_(searches ? scores.size().typical() / 2 : 0) {}

  RangedScores Run(Value scores) && {
    const int axis = scores.rank() - 1;
    const Dim keys = scores.dim(axis);
    const Value rest = Unmasked(scores, axis);
    Value first = builder_.Integer(0);
    Value end = builder_.Integer(keys);
    const auto at_first_key = [&](Value x) { return Squeeze(Slice(x, axis, 0, 1), axis); };
    for (const Limit& limit : limits_) {
      const Value gap = Gap(at_first_key(limit.small), at_first_key(limit.large)) - limit.strict;
      if (limit.is_end) {
        end = Clamp(gap + 1, 0, end);
      } else {
        first = Clamp(-gap, first, keys);
      }
    }
    return {rest, first, end, builder_.Integer(0), builder_.Integer(keys)};
  }

 private:
  // A key is seen only if small + strict <= large. From one key to the next, their gap shrinks by
  // one if `is_end`, and otherwise grows by one.
  struct Limit {
    Value small;
    Value large;
    int strict = 0;
    bool is_end = false;
  };

  bool IsTired() { return ++steps_ > kMostSteps; }

  // How much an integer grows from one key to the next, if that is always the same.
  std::optional<int64_t> Slope(Value x, int axis) {
    constexpr int64_t kSteepest = 1 << 8;
    // A position plus a huge number may wrap from one key to the next.
    if (x.dtype() == DType::kInt64 && std::abs(AsFixedSplat(x).value_or(0)) > kFar)
      return std::nullopt;
    if (x.dim(axis).Is(1) || AsFixedSplat(x)) return 0;
    if (x.instruction().Is<ir::Iota>()) return 1;
    if (IsTired()) return std::nullopt;
    int64_t slope = 0;
    const auto add = [&](Value operand, int along, int64_t times) {
      const std::optional<int64_t> part = Slope(operand, along);
      if (!part || std::abs(times) > kSteepest) return false;
      slope += *part * times;
      return std::abs(slope) <= kSteepest;
    };
    if (const auto* view = x.instruction().As<ir::View>()) {
      for (const ir::View::Term& term : view->terms) {
        if (term.result_axis != axis) continue;
        if (term.step.varies() || !add(x.operand(0), term.operand_axis, term.step.value()))
          return std::nullopt;
      }
      return slope;
    }
    if (IsView(x)) {
      const std::optional<int> beneath = AxisBeneath(x, axis);
      return beneath ? Slope(x.operand(0), *beneath) : std::nullopt;
    }
    if (!x.instruction().Is<ir::Elementwise>()) return std::nullopt;
    const bool is_linear = IsFn(x, Fn::kAdd) || IsFn(x, Fn::kSub) || IsFn(x, Fn::kNeg);
    const int count = static_cast<int>(x.instruction().operands.size());
    for (int i = 0; i < count; ++i) {
      const bool is_negated = i + 1 == count && !IsFn(x, Fn::kAdd);
      if (!add(x.operand(i), axis, is_negated ? -1 : 1) || (!is_linear && slope != 0))
        return std::nullopt;
    }
    return slope;
  }

  // Runs `find` beneath a view, and brings what it finds back up.
  template <typename Find>
  std::optional<Value> Beneath(Value view, int axis, Find find) {
    const std::optional<int> beneath = AxisBeneath(view, axis);
    if (!beneath) return std::nullopt;
    const size_t known = limits_.size();
    const Value found = find(view.operand(0), *beneath);
    for (Limit& limit : std::span(limits_).subspan(known)) {
      limit.small = SameView(view, limit.small);
      limit.large = SameView(view, limit.large);
    }
    return SameView(view, found);
  }

  // Limits the keys to those from the first to the last at which `seen` holds, and returns it.
  Value Search(Value seen, int axis) {
    const auto has_limit = [&](bool is_end) {
      return std::ranges::count(limits_, is_end, &Limit::is_end) > 0;
    };
    // A narrow window would spend more on the search than on attention.
    if (has_limit(true) && has_limit(false)) return seen;
    if (seen.size().typical() > most_searched_ || Slope(seen, axis) == 0 ||
        !AtMost(seen.size(), kLargestSearch))
      return seen;
    const Value keys = Broadcast(builder_.Iota(seen.dim(axis)), seen.dims(), {axis});
    const auto [first, end] = SearchKeys(seen, axis);
    limits_.push_back({Broadcast(Unsqueeze(first, axis), seen.dims()), keys, 0, false});
    limits_.push_back({keys, Broadcast(Unsqueeze(end, axis), seen.dims()), 1, true});
    return seen;
  }

  bool TakeComparison(Value x, bool holds, int axis) {
    if ((!IsFn(x, Fn::kLess) && !IsFn(x, Fn::kLessEqual)) || x.operand(0).dtype() != DType::kInt64)
      return false;
    const Value small = x.operand(holds ? 0 : 1);
    const Value large = x.operand(holds ? 1 : 0);
    const std::optional<int64_t> rises = Slope(small, axis);
    const std::optional<int64_t> recedes = Slope(large, axis);
    if (!rises || !recedes || std::abs(*rises - *recedes) != 1) return false;
    limits_.push_back({small, large, IsFn(x, Fn::kLess) == holds ? 1 : 0, *rises > *recedes});
    return true;
  }

  // What is left of the condition that the bool `x` is `holds`.
  Value Condition(Value x, bool holds, int axis) {
    if (IsFn(x, Fn::kNot)) return Condition(x.operand(0), !holds, axis);
    if (!IsTired()) {
      if (IsFn(x, holds ? Fn::kAnd : Fn::kOr)) {
        const Value left = Condition(x.operand(0), holds, axis);
        return left & Condition(x.operand(1), holds, axis);
      }
      if (TakeComparison(x, holds, axis)) return builder_.Full(DType::kBool, x.dims(), 1);
      if (const std::optional<Value> rest = Equals(x, 1, holds, axis)) return *rest;
    }
    return Search(holds ? x : Not(x), axis);
  }

  // The same for (x == number) == holds, if `x` has a condition behind it. `number` is 0, or 1 for
  // a bool.
  std::optional<Value> Equals(Value x, double number, bool holds, int axis) {
    const auto beneath = [&](Value y, double wanted, bool is_so, int along) {
      if (y.dtype() == DType::kBool) return Condition(y, (wanted != 0) == is_so, along);
      if (const std::optional<Value> rest = Equals(y, wanted, is_so, along)) return *rest;
      return Search(is_so ? Equal(y, wanted) : Not(Equal(y, wanted)), along);
    };
    if (IsTired()) return std::nullopt;
    if (IsView(x)) {
      return Beneath(x, axis, [&](Value y, int along) { return beneath(y, number, holds, along); });
    }
    if (IsFn(x, Fn::kEqual) && AsFixedSplat(x.operand(1)) == 0) {
      return beneath(x.operand(0), 0, (number != 0) == holds, axis);
    }
    if (IsFn(x, Fn::kCast) && (x.dtype() == DType::kBool || x.operand(0).dtype() == DType::kBool)) {
      return beneath(x.operand(0), 0, (number == 0) == holds, axis);
    }
    if (!IsFn(x, Fn::kSelect)) return std::nullopt;
    const std::optional<double> yes = AsFixedSplat(x.operand(1));
    const std::optional<double> no = AsFixedSplat(x.operand(2));
    if (!yes || !no || (*yes == number) == (*no == number)) return std::nullopt;
    return Condition(x.operand(0), (*yes == number) == holds, axis);
  }

  // What is left of `x` where keys are seen.
  Value Unmasked(Value x, int axis) {
    if (IsTired()) return x;
    const size_t known = limits_.size();
    const std::optional<Value> rest = TakeMask(x, axis);
    return rest && limits_.size() > known ? *rest : x;
  }

  std::optional<Value> TakeMask(Value x, int axis) {
    const auto copy = [&](absl::Span<const Value> operands) {
      return builder_.Copy(x.instruction(), operands);
    };
    if (IsView(x)) return Beneath(x, axis, [&](Value y, int along) { return Unmasked(y, along); });
    // A finite number other than 0 would not stay the same.
    const bool absorbs = hidden_ == 0 || std::isinf(hidden_);
    if (!absorbs && !IsFn(x, Fn::kSelect)) return std::nullopt;
    if (IsFn(x, Fn::kCast) && IsFloat(x.operand(0).dtype()))
      return copy({Unmasked(x.operand(0), axis)});
    if (IsFn(x, Fn::kMul) || IsFn(x, Fn::kDiv)) {
      const double factor = AsFixedSplat(x.operand(1)).value_or(0);
      if (factor <= 0 || !std::isfinite(factor)) return std::nullopt;
      return copy({Unmasked(x.operand(0), axis), x.operand(1)});
    }
    if (IsFn(x, Fn::kSelect)) {
      const bool holds = AsFixedSplat(x.operand(2)) == hidden_;
      if (!holds && AsFixedSplat(x.operand(1)) != hidden_) return std::nullopt;
      const Value seen = Condition(x.operand(0), holds, axis);
      return copy({seen, Unmasked(x.operand(holds ? 1 : 2), axis), x.operand(holds ? 2 : 1)});
    }
    if (hidden_ == 0) return std::nullopt;
    if (x.instruction().Is<ir::Parameter>()) Search(Not(Equal(x, hidden_)), axis);
    if (!IsFn(x, Fn::kAdd)) return std::nullopt;
    const Value a = Unmasked(x.operand(0), axis);
    const Value b = Unmasked(x.operand(1), axis);
    // A softmax does not see the sign of a zero.
    if (AsFixedSplat(a) == 0) return b;
    return AsFixedSplat(b) == 0 ? a : copy({a, b});
  }

  ir::Builder& builder_;
  const double hidden_;
  // A mask that is nearly as large as the scores costs as much to search as it can save.
  const int64_t most_searched_;
  std::vector<Limit> limits_;
  int steps_ = 0;
};

}  // namespace

bool IsView(Value value) {
  return value.instruction().Is<ir::View>() || value.instruction().Is<ir::Reshape>();
}

Value SameView(Value view, Value operand) {
  return view.builder().Add(view.instruction().primitive, {operand},
                            {operand.dtype(), view.dims()});
}

std::optional<int> AxisBeneath(Value view, int axis) {
  if (const auto* affine = view.instruction().As<ir::View>()) {
    const auto& terms = affine->terms;
    if (std::ranges::count(terms, axis, &ir::View::Term::result_axis) != 1) return std::nullopt;
    const auto& term = *std::ranges::find(terms, axis, &ir::View::Term::result_axis);
    return term.step.Is(1) ? std::optional(term.operand_axis) : std::nullopt;
  }
  const std::span<const Dim> dims = view.operand(0).dims();
  const Dim before = Product(std::span(view.dims()).first(axis));
  for (int beneath = 0; beneath < dims.size(); ++beneath) {
    if (Same(dims[beneath], view.dim(axis)) && Same(Product(dims.first(beneath)), before))
      return beneath;
  }
  return std::nullopt;
}

std::pair<Value, Value> SearchKeys(Value seen, int axis) {
  const Value keys = seen.builder().Positions(seen.dim(axis), axis, seen.rank());
  return {Reduce(Fn::kMin, Select(seen, keys, seen.dim(axis)), {axis}),
          Reduce(Fn::kMax, Select(seen, keys + 1, 0), {axis})};
}

RangedScores FindKeyRanges(Value scores, double hidden, bool searches) {
  return RangeFinder(scores, hidden, searches).Run(scores);
}

}  // namespace subjit::transforms
