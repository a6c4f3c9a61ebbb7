#include "compiler/transforms/finite_masks.h"

#include <cmath>
#include <utility>

#include "compiler/builder/builder.h"
#include "compiler/builder/simplify.h"
#include "compiler/transforms/score_dots.h"

namespace subjit::transforms {
namespace {

using ir::AsFixedSplat;
using ir::IsFn;
using ops::Value;

// A hidden score is then at least 190 below a plain one, and its weight underflows.
constexpr double kHiddenBelow = -8192;
constexpr double kPlainAbove = -1;
constexpr double kLargestScore = 4000;

bool KeepsFloats(Value x) { return IsFn(x, Fn::kCast) && IsFloat(x.operand(0).dtype()); }

// The tensor behind repeated heads is smaller.
Value Behind(Value x) {
  for (Value beneath = x; IsView(beneath);) {
    beneath = beneath.operand(0);
    if (beneath.size().typical() <= x.size().typical()) x = beneath;
  }
  return Widen(x);
}

// The largest magnitude among the keys. It is NaN if a value is not finite, since a weight of 0
// would then still count.
Value LargestKey(Value keys, Value values) {
  const auto largest = [](Value x) { return Reduce(Fn::kMax, x, ops::AxisRange(0, x.rank())); };
  keys = Abs(Behind(keys));
  values = Behind(values) * 0;
  return Same(keys.size(), values.size()) ? largest(keys + Reshape(values, keys.dims()))
                                          : largest(keys) + largest(values);
}

// No element of `x` is larger, and it is the same along `axis`.
std::optional<Value> Bound(Value x, int axis, Value values) {
  if (const auto* dot = x.instruction().As<ir::ScoreDot>()) {
    const bool keys_come_first = axis < x.operand(0).rank() - 1;
    const Value queries = x.operand(keys_come_first ? 1 : 0);
    const Value largest = LargestKey(x.operand(keys_come_first ? 0 : 1), values);
    const Value sizes = Sum(Abs(Widen(queries)), {queries.rank() - 1});
    return Broadcast(Unsqueeze(sizes * (largest * dot->scale), axis), x.dims());
  }
  if (IsView(x)) {
    const std::optional<int> beneath = WholeAxisBeneath(x, axis);
    const std::optional<Value> bound =
        beneath ? Bound(x.operand(0), *beneath, values) : std::nullopt;
    return bound ? std::optional(SameView(x, *bound)) : std::nullopt;
  }
  if (KeepsFloats(x)) return Bound(x.operand(0), axis, values);
  if (!IsFn(x, Fn::kMul) && !IsFn(x, Fn::kDiv)) return std::nullopt;
  const std::optional<double> number = AsFixedSplat(x.operand(1));
  const std::optional<Value> bound = number ? Bound(x.operand(0), axis, values) : std::nullopt;
  if (!bound) return std::nullopt;
  return *bound * std::abs(IsFn(x, Fn::kMul) ? *number : 1 / *number);
}

// The number that a mask chooses where it is not 0.
std::optional<double> BiasOf(Value mask) {
  while (IsView(mask)) mask = mask.operand(0);
  for (int side = 1; side <= 2 && IsFn(mask, Fn::kSelect); ++side) {
    if (AsFixedSplat(mask.operand(side)) == 0) return AsFixedSplat(mask.operand(3 - side));
  }
  return std::nullopt;
}

// The range of the keys that each row of a mask does not hide. It is empty unless one is plain. The
// results have the mask's dims.
std::optional<std::pair<Value, Value>> SearchMask(Value mask, int axis, int64_t most) {
  if (IsView(mask)) {
    // A slice of the keys would have other ranges than the whole.
    const std::optional<int> beneath = AxisBeneath(mask, axis);
    if (beneath && Same(mask.dim(axis), mask.operand(0).dim(*beneath))) {
      const auto found = SearchMask(mask.operand(0), *beneath, most);
      if (found) return std::pair(SameView(mask, found->first), SameView(mask, found->second));
    }
  }
  if (mask.size().typical() > most || !AtMost(mask.size(), kLargestSearch)) return std::nullopt;
  const auto [first, end] = SearchKeys(Not(mask <= kHiddenBelow), axis);
  const Value has_plain = Reduce(Fn::kMax, mask, {axis}) >= kPlainAbove;
  const auto spread = [&](Value x) { return Broadcast(Unsqueeze(x, axis), mask.dims()); };
  return std::pair(spread(first), spread(Select(has_plain, end, 0)));
}

std::optional<RangedScores> FindRanges(Value scores, Value product, Value mask, Value values) {
  const int axis = scores.rank() - 1;
  const std::optional<double> bias = BiasOf(mask);
  if (bias && !(std::isfinite(*bias) && *bias <= kHiddenBelow)) return std::nullopt;
  const std::optional<Value> bound = Bound(product, axis, values);
  if (!bound) return std::nullopt;

  ir::Builder& builder = scores.builder();
  const Value none = builder.Integer(0);
  const Value all = builder.Integer(scores.dim(axis));
  const auto per_row = [&](Value x) { return Squeeze(Slice(x, axis, 0, 1), axis); };
  RangedScores ranged = bias ? FindKeyRanges(mask, *bias, /*searches=*/false) : RangedScores{mask};
  if (bias && AsFixedSplat(ranged.scores) == 0) {
    ranged = {product,      ranged.first, ranged.end,
              ranged.first, ranged.end,   static_cast<float>(*bias)};
  } else if (const auto found = SearchMask(mask, axis, scores.size().typical() / 2)) {
    ranged = {scores, per_row(found->first), per_row(found->second), none, all};
  } else {
    return std::nullopt;
  }
  const Value skips = (per_row(*bound) < kLargestScore) & (ranged.first < ranged.end);
  ranged.first = Select(skips, ranged.first, none);
  ranged.end = Select(skips, ranged.end, all);
  return ranged;
}

// Other sums are seldom masks, and searching them would be in vain.
bool MayHideKeys(Value mask) {
  while (IsView(mask) || KeepsFloats(mask)) mask = mask.operand(0);
  if (IsFn(mask, Fn::kMul)) return AsFixedSplat(mask.operand(1)).value_or(0) <= kHiddenBelow;
  return IsFn(mask, Fn::kSelect) || mask.instruction().Is<ir::Parameter>();
}

}  // namespace

std::optional<RangedScores> FindFiniteRanges(Value scores, Value values) {
  // A cast that widens leaves the sum as it is.
  const bool widens = KeepsFloats(scores) && scores.dtype() == DType::kFloat32 &&
                      IsNarrowFloat(scores.operand(0).dtype());
  const Value sum = widens ? scores.operand(0) : scores;
  for (int side = 0; side < 2 && IsFn(sum, Fn::kAdd); ++side) {
    const Value mask = sum.operand(side);
    if (!MayHideKeys(mask)) continue;
    if (auto ranged = FindRanges(scores, sum.operand(1 - side), mask, values)) return ranged;
  }
  return std::nullopt;
}

}  // namespace subjit::transforms
