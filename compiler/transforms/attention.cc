#include "compiler/transforms/attention.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/builder/builder.h"
#include "compiler/transforms/finite_masks.h"
#include "compiler/transforms/key_ranges.h"
#include "compiler/transforms/score_dots.h"
#include "compiler/transforms/softmax_pattern.h"
#include "compiler/transforms/split_keys.h"

namespace subjit::transforms {
namespace {

using ops::Value;
using Weights = ir::Attention::Weights;

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();
constexpr int64_t kMostKeys = int64_t{1} << 30;  // Kernels count them in 32 bits.

// With fewer, bounding the scores would read as much as attention does.
constexpr int64_t kFewestBoundedRows = 32;

// The order of the rows in which the readers of `dot` transpose them, as they do to join heads.
ir::Axes OrderForReaders(const ir::Function& function, ir::Id dot, std::span<const ir::Id> reader) {
  const Shape steps = DenseStrides(TypicalShape(function[dot].type.dims));
  ir::Axes order = ops::AxisRange(0, function[dot].type.rank() - 1);
  ir::Id viewed = dot;
  const auto keeps_axes = [&](ir::Id id) {
    return function[id].Is<ir::Reshape>() || function[id].Is<ir::Elementwise>();
  };
  while (reader[viewed] > 0 && keeps_axes(reader[viewed])) viewed = reader[viewed];
  const auto* view = function[reader[viewed]].As<ir::View>();
  if (reader[viewed] == 0 || view == nullptr) return order;
  const Shape viewed_steps = DenseStrides(TypicalShape(function[viewed].type.dims));
  const auto place = [&](int axis) {
    const auto within =
        std::ranges::find_if(viewed_steps, [&](int64_t step) { return step <= steps[axis]; });
    const auto* term = std::ranges::find(view->terms, within - viewed_steps.begin(),
                                         &ir::View::Term::operand_axis);
    return std::pair(term == view->terms.end() ? -1 : term->result_axis, axis);
  };
  std::ranges::sort(order, {}, place);
  return order;
}

bool ReadsScoreDot(Value scores) {
  absl::flat_hash_set<ir::Id> seen;
  for (std::vector<Value> left = {scores}; !left.empty();) {
    const Value x = left.back();
    left.pop_back();
    if (x.instruction().Is<ir::ScoreDot>()) return true;
    if (!(IsView(x) || x.instruction().Is<ir::Elementwise>()) || !seen.insert(x.id()).second)
      continue;
    for (const ir::Id operand : x.instruction().operands) left.push_back(x.builder()[operand]);
  }
  return false;
}

// One attempt at the whole function.
class Finder {
 public:
  Finder(const ir::Function& function, const Machine& machine, ForcedSteps forced,
         absl::flat_hash_set<ir::Id>& declined)
      : function_(function),
        machine_(machine),
        forced_(forced),
        declined_(declined),
        reader_(function.size()) {
    for (ir::Id id = function.size() - 1; id >= 0; --id) {
      for (const ir::Id operand : function[id].operands) reader_[operand] = id;
    }
  }

  // Nothing if more products have been declined.
  std::optional<absl::StatusOr<ir::Function>> Run() && {
    std::vector<Value> values;
    const auto look_up = [&](std::span<const ir::Id> ids) {
      absl::InlinedVector<Value, 4> found;
      for (const ir::Id id : ids) {
        const auto known = replaced_.find(values[id].id());
        found.push_back(known == replaced_.end() ? values[id] : known->second);
      }
      return found;
    };
    for (ir::Id id = 0; id < function_.size(); ++id) {
      Value value = builder_.Copy(function_[id], look_up(function_[id].operands));
      if (function_[id].Is<ir::Dot>() && !declined_.contains(id))
        value = Attend(id, value).value_or(value);
      values.push_back(value);
    }
    const absl::InlinedVector<Value, 4> outputs = look_up(function_.outputs);
    if (builder_.ok() && DeclineStoredScores(outputs)) return std::nullopt;
    return builder_.Finish(outputs);
  }

 private:
  std::optional<Value> Attend(ir::Id id, Value dot) {
    if (!IsFloatProduct(dot)) return std::nullopt;
    const int batch_rank = dot.instruction().As<ir::Dot>()->batch_rank;
    const Value a = dot.operand(0);
    const Value b = dot.operand(1);
    // Axes of 1 may come before the columns.
    Dims dims(b.dims().begin(), b.dims().begin() + batch_rank + 1);
    dims.push_back(b.dim(-1));
    if (b.rank() > batch_rank + 1 && Same(Product(dims), b.size())) {
      const ir::Axes order = b.rank() == dims.size() ? OrderForReaders(function_, id, reader_)
                                                     : ops::AxisRange(0, a.rank() - 1);
      if (const std::optional<Value> sums = Attend(id, a, Reshape(b, dims), order))
        return Reshape(*sums, dot.dims());
    }
    // The values may come first.
    if (a.rank() != batch_rank + 2) return std::nullopt;
    const int last = b.rank() - 1;
    const std::optional<Value> sums =
        Attend(id, MoveAxis(b, batch_rank, last), MoveAxis(a, batch_rank, batch_rank + 1),
               ops::AxisRange(0, last));
    return sums ? std::optional(MoveAxis(*sums, last, batch_rank)) : std::nullopt;
  }

  // `id` is the Dot of weights[rows..., keys] and values[batch..., keys, columns].
  std::optional<Value> Attend(ir::Id id, Value weights, Value values, const ir::Axes& order) {
    const ir::Instruction& dot = function_[id];
    if (values.dim(-1).Is(1) || weights.dim(-1).Is(1)) return std::nullopt;
    const std::optional<Softmax> softmax =
        MatchSoftmax(weights, weights.rank() - 1, values.dtype());
    const Value scores = softmax ? softmax->scores : weights;
    // Two layers of a narrow network would match too, and are better off as GEMMs.
    if (!softmax && values.rank() == 2) return std::nullopt;
    if (!AtMost(values.dim(-1), kLargestHead) || !AtMost(weights.dim(-1), kMostKeys))
      return std::nullopt;

    const std::optional<LiftedScores> lifted = LiftScoreDots(scores);
    if (!lifted || (!softmax && !lifted->has_exp)) return std::nullopt;

    builder_.set_source(dot.source);
    const RangedScores ranged = Ranges(lifted->scores, values, softmax.has_value());
    // A mask that always hides every key leaves a constant, and the kernels need a product.
    if (!builder_.ok() || !ReadsScoreDot(ranged.scores)) return std::nullopt;
    for (const Value replaced : lifted->dots) products_.emplace_back(replaced.id(), id);
    builder_.set_source(dot.source);
    const Attended attended =
        AddAttention({.ranged = ranged,
                      .values = values,
                      .factors = softmax ? softmax->factors : std::nullopt,
                      .weights = softmax ? softmax->weights : Weights::kScores,
                      .order = order,
                      .dtype = dot.type.dtype,
                      .softmax_source = softmax ? softmax->source : dot.source},
                     machine_, forced_.splits);
    if (softmax && softmax->has_own_state) OfferLogSumExp(*softmax, attended);
    return attended.sums;
  }

  RangedScores Ranges(Value scores, Value values, bool is_softmax) const {
    const bool searches =
        forced_.searches || scores.dim(-1).typical() >= machine_.attention.fewest_searched_keys;
    if (is_softmax && searches &&
        (forced_.searches || scores.dim(-2).typical() >= kFewestBoundedRows)) {
      if (const std::optional<RangedScores> ranged = FindFiniteRanges(scores, values))
        return *ranged;
    }
    return FindKeyRanges(scores, is_softmax ? kMinusInfinity : 0, searches);
  }

  // Later readers of these get them from the Attention.
  void OfferLogSumExp(const Softmax& softmax, const Attended& attended) {
    const ir::Axes axes = {softmax.axis};
    const Value e = Exp(softmax.input - Reduce(Fn::kMax, softmax.input, axes, ops::kKeepDims));
    for (const bool keep_dims : {false, true}) {
      const Value largest = Reduce(Fn::kMax, softmax.input, axes, keep_dims);
      const Value logarithm = Log(Sum(e, axes, keep_dims));
      const Value result = Reshape(attended.log_sum_exp, largest.dims());
      const Value offered = Reshape(attended.log_total, largest.dims());
      replaced_[logarithm.id()] = offered;
      replaced_[(largest + offered).id()] = result;
      replaced_[(offered + largest).id()] = result;
      replaced_[(-largest).id()] = Reshape(-attended.largest, largest.dims());
      replaced_[Equal(largest, kMinusInfinity).id()] = Reshape(attended.is_empty, largest.dims());
    }
  }

  // Returns whether there were any.
  bool DeclineStoredScores(absl::Span<const Value> outputs) {
    std::vector<bool> is_live(builder_.size());
    for (const Value output : outputs) is_live[output.id()] = true;
    for (ir::Id id = builder_.size() - 1; id >= 0; --id) {
      if (!is_live[id]) continue;
      for (const ir::Id operand : builder_[id].instruction().operands) is_live[operand] = true;
    }
    const size_t known = declined_.size();
    for (const auto& [product, attention] : products_) {
      if (is_live[product]) declined_.insert(attention);
    }
    return declined_.size() > known;
  }

  const ir::Function& function_;
  const Machine& machine_;
  const ForcedSteps forced_;
  absl::flat_hash_set<ir::Id>& declined_;  // Dots of `function_`.
  std::vector<ir::Id> reader_;             // Per instruction, its first reader or 0.
  ir::Builder builder_;
  absl::flat_hash_map<ir::Id, Value> replaced_;
  // Each Dot in the builder that became a ScoreDot, with the Dot that became its Attention.
  std::vector<std::pair<ir::Id, ir::Id>> products_;
};

// Whether an operand of some Dot is computed element by element from an Exp.
bool MayHaveAttention(const ir::Function& function) {
  std::vector<bool> follows_exp(function.size());
  for (ir::Id id = 0; id < function.size(); ++id) {
    const ir::Instruction& instruction = function[id];
    if (instruction.Is<ir::Dot>() &&
        (follows_exp[instruction.operands[0]] || follows_exp[instruction.operands[1]]))
      return true;
    const auto* elementwise = instruction.As<ir::Elementwise>();
    if (elementwise == nullptr && !instruction.Is<ir::View>() && !instruction.Is<ir::Reshape>())
      continue;
    follows_exp[id] =
        (elementwise != nullptr && elementwise->fn == Fn::kExp) ||
        std::ranges::any_of(instruction.operands, [&](ir::Id x) -> bool { return follows_exp[x]; });
  }
  return false;
}

}  // namespace

absl::StatusOr<ir::Function> FindAttention(ir::Function function, const Machine& machine,
                                           ForcedSteps forced) {
  if (!MayHaveAttention(function)) return function;
  for (absl::flat_hash_set<ir::Id> declined;;) {
    if (auto found = Finder(function, machine, forced, declined).Run()) return *std::move(found);
  }
}

}  // namespace subjit::transforms
