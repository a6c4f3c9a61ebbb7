#include "compiler/transforms/softmax_pattern.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/builder/simplify.h"
#include "compiler/transforms/key_ranges.h"
#include "compiler/transforms/score_dots.h"

namespace subjit::transforms {
namespace {

using ir::AsFixedSplat;
using ir::IsFn;
using ops::Value;
using Weights = ir::Attention::Weights;

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();
constexpr int kMostStepsAfterSoftmax = 8;

// The Builder makes equal instructions one, so a formula is recognized by building it again.
std::optional<Softmax> MatchBareSoftmax(Value x, int axis) {
  if (IsNarrowFloat(x.dtype()) || (!IsFn(x, Fn::kMul) && !IsFn(x, Fn::kDiv))) return std::nullopt;
  const Value e = x.operand(0);
  if (!IsFn(e, Fn::kExp) || !IsFn(e.operand(0), Fn::kSub)) return std::nullopt;
  const Value input = e.operand(0).operand(0);
  const Value total = Sum(e, {axis}, ops::kKeepDims);
  if ((input - Reduce(Fn::kMax, input, {axis}, ops::kKeepDims)).id() != e.operand(0).id() ||
      (IsFn(x, Fn::kMul) ? e * (1 / total) : e / total).id() != x.id()) {
    return std::nullopt;
  }
  // The op's own widening rounds nothing.
  const int source = e.instruction().source;
  const bool widens = IsFn(input, Fn::kCast) && IsNarrowFloat(input.operand(0).dtype()) &&
                      input.instruction().source == source;
  Value scores = widens ? input.operand(0) : input;
  // Some code takes the maximum off by itself first.
  if (IsFn(scores, Fn::kSub)) {
    const Value whole = scores.operand(0);
    const Value largest = Reduce(Fn::kMax, Widen(whole), {axis}, ops::kKeepDims);
    if ((whole - Cast(largest, whole.dtype())).id() == scores.id())
      return Softmax{
          .scores = whole, .source = source, .input = input, .axis = axis, .has_own_state = false};
  }
  return Softmax{.scores = scores, .source = source, .input = input, .axis = axis};
}

// `x` is Select(condition, 0, the softmax).
std::optional<Weights> MatchZeroRows(Value x, const Softmax& softmax, int axis) {
  if (IsNan(x.operand(2)).id() == x.operand(0).id()) return Weights::kSoftmaxUnlessNan;
  const Value largest = Reduce(Fn::kMax, Widen(softmax.scores), {axis}, ops::kKeepDims);
  for (const DType dtype : {DType::kFloat32, softmax.scores.dtype()}) {
    const Value is_empty = Equal(Cast(largest, dtype), kMinusInfinity);
    if (Broadcast(is_empty, x.dims()).id() == x.operand(0).id()) return Weights::kSoftmaxOrZero;
  }
  return std::nullopt;
}

std::optional<Softmax> Match(Value x, int axis, DType narrow, int steps) {
  if (steps > kMostStepsAfterSoftmax || (x.dtype() != narrow && x.dtype() != DType::kFloat32))
    return std::nullopt;
  std::optional<Softmax> softmax = MatchBareSoftmax(x, axis);
  const auto match = [&](int operand, int along) {
    softmax = Match(x.operand(operand), along, narrow, steps + 1);
    return softmax.has_value();
  };
  if (softmax || (IsFn(x, Fn::kCast) && match(0, axis))) return softmax;
  if (IsView(x)) {
    const std::optional<int> beneath = WholeAxisBeneath(x, axis);
    if (!beneath || !match(0, *beneath)) return std::nullopt;
    softmax->scores = SameView(x, softmax->scores);
    if (softmax->factors) softmax->factors = SameView(x, *softmax->factors);
    softmax->has_own_state &= Reshape(x.operand(0), x.dims()).id() == x.id();
    return softmax;
  }
  if (IsFn(x, Fn::kSelect) && AsFixedSplat(x.operand(1)) == 0 && match(2, axis)) {
    const std::optional<Weights> weights = MatchZeroRows(x, *softmax, axis);
    if (!weights || softmax->factors) return std::nullopt;
    softmax->weights = std::max(softmax->weights, *weights);
    return softmax;
  }
  const bool divides =
      IsFn(x, Fn::kDiv) &&
      std::isnormal(static_cast<float>(1 / AsFixedSplat(x.operand(1)).value_or(0)));
  for (int side = 0; side < 2 && (divides || IsFn(x, Fn::kMul)); ++side) {
    if (!match(side, axis)) continue;
    const Value factor = divides ? 1 / Widen(x.operand(1)) : Widen(x.operand(1 - side));
    softmax->factors = softmax->factors ? *softmax->factors * factor : factor;
    return softmax;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Softmax> MatchSoftmax(Value weights, int axis, DType narrow) {
  return Match(weights, axis, narrow, 0);
}

}  // namespace subjit::transforms
