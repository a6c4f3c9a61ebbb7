// The gradient of a loop is two loops. The first runs it again and keeps its states. The second
// goes backwards, carries the states' cotangents, and gives those of each row.
//
// An invariant, such as a weight, gets a term from each iteration. If that is a product or a
// scatter, the loop gives its operands, and one large product or scatter follows it.

#include "compiler/builder/loop.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/builder/rewrite.h"
#include "compiler/builder/simplify.h"
#include "compiler/transforms/vjp/rules.h"

namespace subjit::vjp {
namespace {

using ops::LoopValues;
using ops::Value;
using ops::Values;

// What makes the term, beneath any widening.
Value Maker(Value term) {
  return ir::IsFn(term, Fn::kCast) && IsNarrowFloat(term.operand(0).dtype()) ? term.operand(0)
                                                                             : term;
}

bool AddsToZeros(Value x) {
  const auto* scatter = x.instruction().As<ir::Scatter>();
  return scatter != nullptr && scatter->combine == Fn::kAdd && ir::AsFixedSplat(x.operand(0)) == 0;
}

// What the loop must give for SumOverIterations.
std::vector<Value> PartsOf(Value term) {
  const Value maker = Maker(term);
  if (!maker.instruction().Is<ir::Dot>() && !AddsToZeros(maker)) return {term};
  std::vector<Value> parts;
  for (int i = AddsToZeros(maker); i < maker.instruction().operands.size(); ++i)
    parts.push_back(maker.operand(i));
  return parts;
}

Value SumOverIterations(Value term, Values parts) {
  const Value maker = Maker(term);
  if (AddsToZeros(maker)) return Scatter(maker.operand(0), parts[0], parts.subspan(1), Fn::kAdd);
  if (!maker.instruction().Is<ir::Dot>()) return Sum(parts[0], {0});
  ir::Dot dot = *maker.instruction().As<ir::Dot>();
  const Value a = MoveAxis(parts[0], 0, maker.operand(0).rank() - dot.contracted_rank++);
  return maker.builder().Add(dot, {a, MoveAxis(parts[1], 0, dot.batch_rank)}, maker.type());
}

class LoopRule {
 public:
  LoopRule(Backprop& backprop, Value call, std::span<const std::optional<Value>> cotangents)
      : backprop_(backprop),
        builder_(call.builder()),
        loop_(*call.instruction().As<ir::Call>()->callee->loop),
        cotangents_(cotangents),
        varying_(loop_.states + loop_.sequences) {
    for (const ir::Id id : call.instruction().operands) operands_.push_back(builder_[id]);
  }

  void Run() {
    std::vector<Value> sequences = StatesBeforeEachIteration();
    sequences.insert(sequences.end(), operands_.data() + loop_.states, operands_.data() + varying_);
    for (size_t i = loop_.states; i < cotangents_.size(); ++i) {
      if (cotangents_[i]) sequences.push_back(*cotangents_[i]);
    }
    if (!builder_.ok()) return;
    for (Value& sequence : sequences) sequence = Reverse(sequence, 0);
    std::vector<Value> last;
    for (int i = 0; i < loop_.states; ++i) {
      if (IsFloat(operands_[i].dtype()))
        last.push_back(cotangents_[i].value_or(Zeros(operands_[i])));
    }
    const LoopValues results =
        Loop(last, sequences, [&](Values states, Values rows) { return StepBack(states, rows); });
    if (!builder_.ok()) return;

    auto state = results.states.begin();
    for (int i = 0; i < loop_.states; ++i) {
      if (IsFloat(operands_[i].dtype())) backprop_.Add(operands_[i], *state++);
    }
    Values stacked = results.outputs;
    for (const int i : reached_) {
      backprop_.Add(operands_[i], Reverse(stacked[0], 0));
      stacked.remove_prefix(1);
    }
    for (const auto& [invariant, term] : terms_) {
      const size_t count = PartsOf(term).size();
      backprop_.Add(invariant, SumOverIterations(term, stacked.first(count)));
      stacked.remove_prefix(count);
    }
  }

 private:
  Value Zeros(Value like) const { return builder_.Full(ComputeType(like.dtype()), like.dims(), 0); }

  // `varying` are the states and then the rows.
  std::vector<Value> Iterate(Values varying) const {
    std::vector<Value> arguments = operands_;
    std::ranges::copy(varying.first(varying_), arguments.begin());
    return ir::Inline(builder_, loop_.body, arguments);
  }

  std::vector<Value> StatesBeforeEachIteration() const {
    std::vector<Value> sequences(operands_.begin() + loop_.states, operands_.begin() + varying_);
    sequences.push_back(builder_.Iota(loop_.count));
    const auto step = [&](Values states, Values rows) -> LoopValues {
      std::vector<Value> varying(states.begin(), states.end());
      varying.insert(varying.end(), rows.begin(), rows.end());
      std::vector<Value> next = Iterate(varying);
      next.resize(loop_.states);
      return {std::move(next), {states.begin(), states.end()}};
    };
    return Loop(Values(operands_).first(loop_.states), sequences, step).outputs;
  }

  // `rows` are the forward iteration's states and rows, and then the cotangents of its outputs.
  LoopValues StepBack(Values cotangents, Values rows) {
    Backprop inner(builder_, &backprop_);
    for (int i = 0; i < rows.size(); ++i)
      inner.Vary(rows[i], i < loop_.states || (i < varying_ && backprop_.IsActive(operands_[i])));
    for (const Value cotangent : cotangents) inner.Vary(cotangent, /*wants_gradient=*/false);
    const std::vector<Value> outputs = Iterate(rows);
    const Value* of_state = cotangents.begin();
    const Value* of_output = rows.begin() + varying_;
    for (int i = 0; i < outputs.size(); ++i) {
      if (i < loop_.states && IsFloat(outputs[i].dtype())) inner.Add(outputs[i], *of_state++);
      if (i >= loop_.states && cotangents_[i]) inner.Add(outputs[i], *of_output++);
    }
    inner.Run();

    LoopValues next;
    for (int i = 0; i < varying_; ++i) {
      const std::optional<Value> cotangent = inner.CotangentOf(rows[i]);
      if (i < loop_.states && IsFloat(rows[i].dtype())) {
        next.states.push_back(cotangent.value_or(Zeros(rows[i])));
      } else if (cotangent) {
        reached_.push_back(i);
        next.outputs.push_back(*cotangent);
      }
    }
    terms_ = inner.invariant_terms();
    for (const Backprop::Term& term : terms_)
      std::ranges::copy(PartsOf(term.cotangent), std::back_inserter(next.outputs));
    return next;
  }

  Backprop& backprop_;
  ir::Builder& builder_;
  const ir::Loop& loop_;
  const std::span<const std::optional<Value>> cotangents_;
  const int varying_;  // The number of states and sequences.
  std::vector<Value> operands_;

  std::vector<int> reached_;  // The operands that are sequences and get a cotangent.
  std::vector<Backprop::Term> terms_;
};

}  // namespace

void PullBackLoop(Backprop& backprop, Value call,
                  std::span<const std::optional<Value>> cotangents) {
  LoopRule(backprop, call, cotangents).Run();
}

}  // namespace subjit::vjp
