#include "compiler/transforms/shard/propagate.h"

#include <algorithm>
#include <string>
#include <utility>

#include "compiler/transforms/shard/factors.h"

namespace subjit::shard {
namespace {

constexpr int kResult = -1;

bool IsFn(const ir::Instruction& instruction, std::initializer_list<Fn> functions) {
  const auto* elementwise = instruction.As<ir::Elementwise>();
  return elementwise != nullptr && std::ranges::count(functions, elementwise->fn) > 0;
}

double Bytes(const ir::Instruction& x) {
  return static_cast<double>(x.type.size().typical()) * SizeOf(x.type.dtype);
}

bool Communicates(const Choice& choice) {
  const auto differs = [&](const Sharding& wanted) { return !Same(wanted, choice.result); };
  return !choice.result.is_whole() && std::ranges::any_of(choice.wanted, differs);
}

Sharding Shifted(Sharding sharding, int axes) {
  if (sharding.is_split()) sharding.axis += axes;
  return sharding;
}

class Propagator {
 public:
  Propagator(const ir::Function& function, std::span<const std::optional<Sharding>> outputs,
             int ranks)
      : function_(function),
        outputs_(outputs),
        ranks_(ranks),
        choices_(function.size()),
        readers_(function.size()),
        as_output_(function.size()) {
    for (const ir::Instruction& instruction : function.instructions) {
      for (const ir::Id operand : instruction.operands) ++readers_[operand];
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      ++readers_[function.outputs[i]];
      as_output_[function.outputs[i]] = outputs[i];
    }
  }

  Plan Run(absl::FunctionRef<Sharding(int)> parameters) && {
    for (ir::Id id = 0; id < function_.size(); ++id) {
      const auto* parameter = function_[id].As<ir::Parameter>();
      choices_[id] = parameter ? Choice{.result = parameters(parameter->index)} : Choose(id);
    }
    Shardings outputs;
    for (const ir::Id id : function_.outputs) {
      const Sharding& made = choices_[id].result;
      outputs.push_back(outputs_[outputs.size()].value_or(made.is_split() ? made : Sharding()));
      Want(id, outputs.back());
    }
    for (ir::Id id = function_.size() - 1; id >= 0; --id) {
      FollowReaders(id);
      for (int i = 0; const ir::Id operand : function_[id].operands)
        Want(operand, choices_[id].operands[i++]);
    }
    return {std::move(choices_), std::move(outputs)};
  }

 private:
  const Sharding& Made(ir::Id id) const { return choices_[id].result; }
  Choice Whole(ir::Id id) const { return {Shardings(function_[id].operands.size())}; }

  bool Broadcasts(ir::Id id) const {
    const ir::Instruction& x = function_[id];
    return x.Is<ir::View>() && Bytes(x) > Bytes(function_[x.operands[0]]);
  }

  void Want(ir::Id id, const Sharding& sharding) {
    Shardings& wanted = choices_[id].wanted;
    if (std::ranges::none_of(wanted, [&](const Sharding& known) { return Same(known, sharding); }))
      wanted.push_back(sharding);
  }

  Choice Choose(ir::Id id) const {
    const ir::Instruction& instruction = function_[id];
    if (const auto* result = instruction.As<ir::Result>()) {
      const Shardings& results = choices_[instruction.operands[0]].results;
      return {Shardings(1), results.empty() ? Sharding() : results[result->index]};
    }
    if (const auto* call = instruction.As<ir::Call>(); call != nullptr && call->callee->loop)
      return ChooseForLoop(id, *call->callee->loop);
    if (KeepsSumPartial(id)) return {Shardings(instruction.operands.size(), kPartial), kPartial};

    std::vector<Choice> candidates;
    for (int i = 0; i < instruction.operands.size(); ++i) {
      const Sharding& made = Made(instruction.operands[i]);
      std::optional<Choice> choice = made.is_split() ? Following(id, i, made) : std::nullopt;
      if (choice) candidates.push_back(*std::move(choice));
    }
    // For every rank to compute a whole product would cost more than any bytes that it saves.
    if (candidates.empty() || (!instruction.Is<ir::Dot>() && !instruction.Is<ir::Convolution>()))
      candidates.push_back(Whole(id));
    if (candidates.size() == 1) return candidates[0];
    return *std::ranges::min_element(candidates, {}, [&](const Choice& c) { return Cost(id, c); });
  }

  // The terms of a sum can then be added up before the ranks' parts are, in one collective.
  bool KeepsSumPartial(ir::Id id) const {
    const ir::Instruction& x = function_[id];
    const auto is_own_sum = [&](ir::Id operand) {
      return Made(operand).is_partial() && readers_[operand] == 1 &&
             !function_[operand].Is<ir::Gather>();  // Its "sums" are exact, and must stay so.
    };
    if (x.operands.empty() || !std::ranges::all_of(x.operands, is_own_sum)) return false;
    const auto* reduce = x.As<ir::Reduce>();
    const bool widens = IsFn(x, {Fn::kCast}) && x.type.dtype == DType::kFloat32 &&
                        IsNarrowFloat(function_[x.operands[0]].type.dtype);
    return x.Is<ir::Reshape>() || (x.Is<ir::View>() && !Broadcasts(id)) || widens ||
           IsFn(x, {Fn::kAdd, Fn::kSub}) || (reduce != nullptr && reduce->combine == Fn::kAdd);
  }

  // The choice in which an operand, or kResult, is split in this way, if its rule allows that.
  std::optional<Choice> Following(ir::Id id, int position, const Sharding& split) const {
    const ir::Instruction& instruction = function_[id];
    if (instruction.Is<ir::Reshape>()) {
      const Dims& from = function_[instruction.operands[0]].type.dims;
      const Dims& to = instruction.type.dims;
      const bool is_result = position == kResult;
      const auto other = is_result ? Reshaped(split, to, from) : Reshaped(split, from, to);
      if (!other) return std::nullopt;
      return is_result ? Choice{{*other}, split} : Choice{{split}, *other};
    }
    const Factors factors = FactorsOf(function_, id);
    const int label =
        (position == kResult ? factors.result : factors.operands[position])[split.axis];
    if (label == kNoLabel || (label >= factors.first_indexed && !split.outer.Is(1)))
      return std::nullopt;
    const auto along = [&](const ir::Axes& labels, const Sharding& otherwise) {
      Sharding moved = split;
      moved.axis = static_cast<int>(std::ranges::find(labels, label) - labels.begin());
      return moved.axis < labels.size() ? moved : otherwise;
    };
    // Other reductions gather the ranks' results and finish them, since engines differ at NaN.
    const auto* reduce = instruction.As<ir::Reduce>();
    const bool sums = reduce == nullptr || reduce->combine == Fn::kAdd;
    Choice choice = {.result = along(factors.result, sums ? kPartial : Sharding())};
    for (const ir::Axes& labels : factors.operands) choice.operands.push_back(along(labels, {}));
    return choice;
  }

  // About the bytes that each rank sends.
  double CostToConvert(double bytes, const Sharding& from, const Sharding& to) const {
    if (from.is_whole() || Same(from, to)) return 0;
    if (from.is_partial()) return to.is_split() ? bytes : 2 * bytes;
    return to.is_split() && to.axis != from.axis ? bytes / ranks_ : bytes;
  }

  double Cost(ir::Id id, const Choice& choice) const {
    const bool must_convert = choice.result.is_partial() || as_output_[id];
    double cost = must_convert ? CostToConvert(Bytes(function_[id]), choice.result,
                                               as_output_[id].value_or(Sharding()))
                               : 0;
    for (int i = 0; const ir::Id x : function_[id].operands) {
      const ir::Id moved = Broadcasts(x) ? function_[x].operands[0] : x;
      cost += CostToConvert(Bytes(function_[moved]), Made(x), choice.operands[i++]);
    }
    return cost;
  }

  void FollowReaders(ir::Id id) {
    Choice& choice = choices_[id];
    const auto change = [&](Choice other) {
      other.wanted = std::move(choice.wanted);
      choice = std::move(other);
    };
    if (Broadcasts(id) && Communicates(choice)) change(Whole(id));
    if (choice.wanted.size() != 1 || !choice.wanted[0].is_split() || !choice.result.is_whole() ||
        !std::ranges::all_of(choice.operands, &Sharding::is_whole)) {
      return;
    }
    if (std::optional<Choice> split = Following(id, kResult, choice.wanted[0]))
      change(*std::move(split));
  }

  // A body has no collectives. Where it would need one, every rank runs the whole loop.
  Choice ChooseForLoop(ir::Id id, const ir::Loop& loop) const {
    Shardings given;
    for (const ir::Id operand : function_[id].operands) {
      const bool is_sequence =
          given.size() >= loop.states && given.size() < loop.states + loop.sequences;
      const Sharding made = Shifted(Made(operand), -is_sequence);
      given.push_back(made.is_split() && made.axis >= 0 ? made : Sharding());
    }
    if (std::ranges::all_of(given, &Sharding::is_whole)) return Whole(id);
    std::optional<Choice> choice = WithoutCollectives(loop, given);
    std::fill(given.begin() + loop.states + loop.sequences, given.end(), Sharding());
    if (!choice) choice = WithoutCollectives(loop, given);
    return choice.value_or(Whole(id));
  }

  std::optional<Choice> WithoutCollectives(const ir::Loop& loop, Shardings given) const {
    std::vector<std::optional<Sharding>> outputs(loop.body.outputs.size());
    const auto propagate = [&] {
      return Propagate(loop.body, [&](int parameter) { return given[parameter]; }, outputs, ranks_);
    };
    // A state starts whole, as zeros do, and takes the split that an iteration gives it.
    for (bool changes = true; std::exchange(changes, false);) {
      const Plan plan = propagate();
      for (int i = 0; i < loop.states; ++i) {
        if (!given[i].is_whole() || plan.outputs[i].is_whole()) continue;
        given[i] = plan.outputs[i];
        changes = true;
      }
    }
    std::copy_n(given.begin(), loop.states, outputs.begin());
    const auto body = std::make_shared<const Plan>(propagate());
    const auto gathers = [](const Choice& c) {
      return c.result.is_whole() && !std::ranges::all_of(c.operands, &Sharding::is_whole);
    };
    if (std::ranges::any_of(body->choices, Communicates) ||
        std::ranges::any_of(body->choices, gathers)) {
      return std::nullopt;
    }
    Choice choice = {.operands = std::move(given), .body = body, .results = body->outputs};
    for (int i = loop.states; i < loop.states + loop.sequences; ++i)
      choice.operands[i] = Shifted(choice.operands[i], 1);
    for (size_t i = loop.states; i < choice.results.size(); ++i)
      choice.results[i] = Shifted(choice.results[i], 1);
    return choice;
  }

  const ir::Function& function_;
  const std::span<const std::optional<Sharding>> outputs_;
  const int ranks_;
  std::vector<Choice> choices_;
  std::vector<int> readers_;
  std::vector<std::optional<Sharding>> as_output_;
};

}  // namespace

Plan Propagate(const ir::Function& function, absl::FunctionRef<Sharding(int)> parameters,
               std::span<const std::optional<Sharding>> outputs, int ranks) {
  return Propagator(function, outputs, ranks).Run(parameters);
}

// It leaves out sizes, which a program takes from each call, and what follows from whole values
// alone, which depends on their strides.
Digest DigestOf(const ir::Function& function, const Plan& plan, int ranks) {
  std::string text;
  const auto write = [&](const Sharding& s) {
    text += Encode(s.kind, s.axis, s.outer.Is(1), s.units.Is(ranks));
  };
  std::vector<int> numbers(function.size());
  for (int count = 0, id = 0; id < function.size(); ++id) {
    const ir::Instruction& instruction = function[id];
    const Choice& choice = plan.choices[id];
    const bool is_shared =
        instruction.Is<ir::Parameter>()
            ? choice.result.is_split()
            : std::ranges::any_of(instruction.operands, [&](ir::Id x) { return numbers[x] > 0; });
    if (!is_shared) continue;
    numbers[id] = ++count;
    text += Encode(instruction.primitive.index(), instruction.source, choice.wanted.size());
    for (const ir::Id operand : instruction.operands) text += Encode(numbers[operand]);
    write(choice.result);
    std::ranges::for_each(choice.operands, write);
    std::ranges::for_each(choice.wanted, write);
  }
  return Digest::OfBytes(text);
}

}  // namespace subjit::shard
