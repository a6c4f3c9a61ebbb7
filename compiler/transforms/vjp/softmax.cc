// Rules for whole formulas. Step by step, a softmax would send a gradient through its maximum that
// only cancels, and attention would store its weights.

#include <limits>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/builder/simplify.h"
#include "compiler/transforms/key_ranges.h"
#include "compiler/transforms/softmax_pattern.h"
#include "compiler/transforms/vjp/rules.h"

namespace subjit::vjp {
namespace {

using ir::IsFn;
using ops::kKeepDims;
using ops::Value;
using transforms::IsView;

// If `shifted` is a value less a reduction, that reduction's axes.
const ir::Axes* AxesOfShift(Value shifted) {
  if (!IsFn(shifted, Fn::kSub)) return nullptr;
  Value shift = shifted.operand(1);
  while (IsView(shift)) shift = shift.operand(0);
  const auto* reduce = shift.instruction().As<ir::Reduce>();
  const bool fits = reduce != nullptr && shift.operand(0).id() == shifted.operand(0).id();
  return fits ? &reduce->axes : nullptr;
}

Value SwapLastAxes(Value x) { return MoveAxis(x, x.rank() - 1, x.rank() - 2); }

// `b` of the Dot of `a` and `b`, repeated so that all of the rows' axes but one are batch axes.
Value ForEachGroup(Value a, Value b, int batch_rank) {
  Dims dims(a.dims().begin(), a.dims().end() - 2);
  dims.insert(dims.end(), b.dims().end() - 2, b.dims().end());
  ir::Axes axes = ops::AxisRange(0, batch_rank);
  axes.insert(axes.end(), {a.rank() - 2, a.rank() - 1});
  return Broadcast(b, dims, axes);
}

// Whether it multiplies rows, which may have several axes, by a matrix.
bool MultipliesByMatrix(Value x) {
  const auto* dot = x.instruction().As<ir::Dot>();
  return dot != nullptr && dot->contracted_rank == 1 &&
         x.operand(0).rank() >= dot->batch_rank + 2 && x.operand(1).rank() == dot->batch_rank + 2;
}

Value BatchedDot(Value a, Value b, DType dtype) {
  Dims dims = a.dims();
  dims.back() = b.dim(-1);
  return a.builder().Add(ir::Dot{a.rank() - 2, 1, ComputeType(a.dtype())}, {a, b}, {dtype, dims});
}

// The kernels that sum over queries take each head of a group by itself.
class Ungrouper {
 public:
  Value Run(Value x, int depth = 0) {
    constexpr int kDeepest = 24;
    if (const auto known = seen_.find(x.id()); known != seen_.end()) return known->second;
    Value result = x;
    if (MultipliesByMatrix(x)) {
      ir::Dot dot = *x.instruction().As<ir::Dot>();
      const Value keys = ForEachGroup(x.operand(0), x.operand(1), dot.batch_rank);
      dot.batch_rank = x.rank() - 2;
      result = x.builder().Add(dot, {x.operand(0), keys}, x.type());
    } else if (depth < kDeepest && (IsView(x) || x.instruction().Is<ir::Elementwise>())) {
      std::vector<Value> operands;
      for (const ir::Id id : x.instruction().operands) {
        const Value operand = x.builder()[id];
        operands.push_back(Same(operand.size(), x.size()) ? Run(operand, depth + 1) : operand);
      }
      result = x.builder().Add(x.instruction().primitive, operands, x.type());
    }
    return seen_[x.id()] = result;
  }

 private:
  absl::flat_hash_map<ir::Id, Value> seen_;
};

// FlashAttention's backward pass (Dao et al., 2022), in the form that the pass "attention" finds.
bool PullBackAttention(Backprop& backprop, Value y, Value dy) {
  constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();
  if (!MultipliesByMatrix(y) || y.operand(0).dtype() != y.operand(1).dtype()) return false;
  const DType narrow = y.operand(1).dtype();
  const int last = y.rank() - 1;
  const std::optional<transforms::Softmax> softmax =
      transforms::MatchSoftmax(y.operand(0), last, narrow);
  if (!softmax || ComputeType(softmax->scores.dtype()) != dy.dtype() ||
      ComputeType(narrow) != dy.dtype()) {
    return false;
  }
  const Value scores = Widen(Ungrouper().Run(softmax->scores));
  const Value values =
      ForEachGroup(scores, y.operand(1), y.instruction().As<ir::Dot>()->batch_rank);
  const Value largest = Reduce(Fn::kMax, scores, {last}, kKeepDims);
  const auto zero_if_empty = [&](Value x) {
    const bool zeroes = softmax->weights != ir::Attention::Weights::kSoftmax;
    return zeroes ? Select(Equal(largest, kMinusInfinity), 0, x) : x;
  };
  const auto scaled = [&](Value x) {
    return softmax->factors ? x * Cast(*softmax->factors, x.dtype()) : x;
  };
  const Value again =
      BatchedDot(Cast(scaled(zero_if_empty(Softmax(scores, {last}))), narrow), values, y.dtype());
  backprop.NoteAttention(again);
  const Value mean = Sum(dy * Widen(again), {last}, kKeepDims);

  // Their sum, the logsumexp, would lose the total beside a large finite mask.
  const Value shifted = scores + zero_if_empty(-largest);
  const Value log_total = Log(Sum(Exp(scores - largest), {last}, kKeepDims));
  const Value weights = Exp(shifted - zero_if_empty(log_total));
  const Value dweights = BatchedDot(Cast(dy, narrow), SwapLastAxes(values), dy.dtype());
  backprop.Add(scores, weights * (scaled(dweights) - mean));
  if (softmax->factors) backprop.Add(*softmax->factors, weights * dweights);
  backprop.Add(values,
               BatchedDot(SwapLastAxes(Cast(scaled(weights), narrow)), Cast(dy, narrow), narrow));
  return true;
}

}  // namespace

// The Builder makes equal instructions one, so a formula is recognized by building it again.
bool PullBackSoftmax(Backprop& backprop, Value y, Value dy) {
  const bool is_plain = IsFn(y, Fn::kMul) && IsFn(y.operand(0), Fn::kExp);
  if (!is_plain && !IsFn(y, Fn::kSub)) return PullBackAttention(backprop, y, dy);
  const Value shifted = is_plain ? y.operand(0).operand(0) : y.operand(0);
  const ir::Axes* const axes = AxesOfShift(shifted);
  if (axes == nullptr) return false;
  const Value x = shifted.operand(0);
  if ((is_plain ? Softmax(x, *axes) : LogSoftmax(x, *axes)).id() != y.id()) return false;
  backprop.Add(x, is_plain ? y * (dy - Sum(dy * y, *axes, kKeepDims))
                           : dy - Exp(y) * Sum(dy, *axes, kKeepDims));
  return true;
}

}  // namespace subjit::vjp
