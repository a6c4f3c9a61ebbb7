#include "compiler/transforms/split_keys.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "compiler/builder/builder.h"
#include "compiler/transforms/key_ranges.h"

namespace subjit::transforms {
namespace {

using ops::Value;
using Weights = ir::Attention::Weights;

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

int64_t ChooseParts(const AttentionOperands& operands, const AttentionRule& rule) {
  // Heads that share their values share a tile too.
  Value shared = operands.values;
  int64_t elements = shared.size().typical();
  while (IsView(shared)) {
    shared = shared.operand(0);
    elements = std::min(elements, shared.size().typical());
  }
  const int64_t keys = operands.ranged.scores.dim(-1).typical();
  const int64_t heads = std::max<int64_t>(elements / keys / operands.values.dim(-1).typical(), 1);
  const int64_t rows = std::max<int64_t>(operands.ranged.scores.size().typical() / keys / heads, 1);
  if (keys < rule.fewest_split_keys) return 1;
  const int64_t tiles = heads * CeilDiv(rows, rule.tile_rows).value();
  // A part writes a sum for each row, so it should have more keys than that.
  const int64_t shortest = std::max(rule.shortest_part, 4 * rows);
  const int64_t parts = std::min(rule.tiles / tiles, keys / shortest);
  return std::max<int64_t>(parts, 1);
}

// The sums, maxima and totals of whole rows.
std::vector<Value> Merge(const std::vector<Value>& parts, Weights weights) {
  if (weights == Weights::kScores) return {Sum(parts[0], {0})};
  // Each column works out the shares for itself, so that all of this is one kernel.
  const auto per_column = [&](Value x) {
    return Broadcast(Unsqueeze(x, x.rank()), parts[0].dims());
  };
  const auto per_row = [](Value x) { return Squeeze(Slice(x, x.rank() - 1, 0, 1), x.rank() - 1); };
  const Value maxima = per_column(parts[1]);
  const Value maximum = Reduce(Fn::kMax, maxima, {0});
  // A part with no key has a total of 0. One with a NaN among its scores has a total of NaN.
  const Value shares =
      Select(Equal(maxima, kMinusInfinity), 0, Exp(maxima - maximum)) * per_column(parts[2]);
  const Value total = Sum(shares, {0});
  Value sums = Sum(shares * parts[0], {0}) / total;
  if (weights == Weights::kSoftmaxOrZero) sums = Select(Equal(total, 0), 0, sums);
  if (weights == Weights::kSoftmaxUnlessNan) sums = Select(total > 0, sums, 0);
  return {sums, per_row(maximum), per_row(total)};
}

}  // namespace

Attended AddAttention(const AttentionOperands& operands, const Machine& machine, bool must_split) {
  constexpr int64_t kForcedParts = 3;
  constexpr int64_t kKeyStep = 16;
  ir::Builder& builder = operands.ranged.scores.builder();
  const int64_t parts = must_split ? kForcedParts : ChooseParts(operands, machine.attention);
  const int rank = operands.ranged.scores.rank();
  Dims ranges = {parts};
  Dims rows = {parts};
  ir::Axes back(rank, rank - 1);
  for (int axis = 0; axis + 1 < rank; ++axis) {
    ranges.push_back(operands.ranged.scores.dim(axis));
    rows.push_back(operands.ranged.scores.dim(operands.order[axis]));
    back[operands.order[axis]] = axis;
  }
  Dims sums = rows;
  sums.push_back(operands.values.dim(-1));

  ir::Attention attention = {
      operands.weights,
      operands.ranged.bias,
      operands.order,
      {{operands.dtype, sums}, {DType::kFloat32, rows}, {DType::kFloat32, rows}}};
  Value first = operands.ranged.first;
  Value end = operands.ranged.end;
  if (parts > 1) {
    const Value length =
        (Max(end - first, 0) + (parts * kKeyStep - 1)) / (parts * kKeyStep) * kKeyStep;
    first = Min(first + builder.Positions(parts, 0, rank) * length, operands.ranged.scores.dim(-1));
    end = Min(first + length, end);
    attention.results[0].dtype = DType::kFloat32;
    if (operands.weights != Weights::kScores) attention.weights = Weights::kSoftmaxOrZero;
  }
  std::vector<Value> inputs = {operands.ranged.scores,
                               operands.values,
                               Broadcast(first, ranges),
                               Broadcast(end, ranges),
                               Broadcast(operands.ranged.plain_first, ranges),
                               Broadcast(operands.ranged.plain_end, ranges)};
  if (operands.factors) inputs.push_back(*operands.factors);
  const Value several = builder.Add(attention, inputs, {});
  builder.set_source(operands.softmax_source);
  std::vector<Value> results = builder.Results(several, attention.results);
  if (parts > 1) {
    results = Merge(results, operands.weights);
  } else {
    for (Value& result : results) result = Squeeze(result, 0);
  }

  Attended attended = {.sums = Transpose(Cast(results[0], operands.dtype), back)};
  if (operands.weights == Weights::kScores) return attended;
  // The formula takes minus infinity from itself in a row with no key.
  back.pop_back();
  const Value logarithm = Log(results[2]) + (results[1] - results[1]);
  attended.largest = Transpose(results[1], back);
  attended.log_total = Transpose(logarithm, back);
  attended.log_sum_exp = Transpose(results[1] + logarithm, back);
  attended.is_empty = Transpose(Equal(results[2], 0), back);
  return attended;
}

}  // namespace subjit::transforms
