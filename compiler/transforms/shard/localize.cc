#include "compiler/transforms/shard/localize.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/builder/loop.h"
#include "compiler/builder/simplify.h"
#include "compiler/ir/verify.h"
#include "compiler/transforms/shard/collectives.h"
#include "compiler/transforms/shard/factors.h"

namespace subjit::shard {
namespace {

using ops::Value;
using ops::Values;

class Localizer {
 public:
  Localizer(ir::Builder& builder, const ir::Function& function, const Plan& plan, Ranks ranks)
      : builder_(builder),
        function_(function),
        plan_(plan),
        ranks_(ranks),
        versions_(function.size()),
        is_constant_(function.size()) {}

  std::vector<Value> Run(absl::FunctionRef<Value(ir::Id)> parameters) && {
    for (ir::Id id = 0; id < function_.size(); ++id) {
      const ir::Instruction& instruction = function_[id];
      builder_.set_source(instruction.source);
      const auto* parameter = instruction.As<ir::Parameter>();
      const auto is_constant = [&](ir::Id x) -> bool { return is_constant_[x]; };
      is_constant_[id] = parameter ? parameter->is_constant
                                   : !instruction.Is<ir::Iota>() &&
                                         std::ranges::all_of(instruction.operands, is_constant);
      if (plan_.choices[id].body != nullptr) {
        versions_[id] = RunLoop(id);
      } else {
        versions_[id] = Convert(id, parameter ? parameters(id) : Compute(id));
      }
    }
    std::vector<Value> outputs;
    for (const ir::Id id : function_.outputs)
      outputs.push_back(Read(id, plan_.outputs[outputs.size()]));
    return outputs;
  }

 private:
  Value Read(ir::Id id, const Sharding& sharding) const {
    const Shardings& wanted = plan_.choices[id].wanted;
    const auto* found =
        std::ranges::find_if(wanted, [&](const auto& s) { return Same(s, sharding); });
    return versions_[id][found - wanted.begin()];
  }

  std::vector<Value> OperandsOf(ir::Id id) const {
    std::vector<Value> operands;
    for (const ir::Id x : function_[id].operands)
      operands.push_back(Read(x, plan_.choices[id].operands[operands.size()]));
    return operands;
  }

  // One value for each way that it is wanted.
  std::vector<Value> Convert(ir::Id id, Value local) const {
    const ir::Type& type = function_[id].type;
    const Choice& choice = plan_.choices[id];
    const Sharding& made = choice.result;
    const auto needs_whole = [&](const Sharding& to) {
      if (Same(made, to)) return false;
      return to.is_whole() || (made.is_split() ? to.axis == made.axis : choice.wanted.size() > 1);
    };
    std::optional<Value> whole;
    if (made.is_whole()) {
      whole = local;
    } else if (std::ranges::any_of(choice.wanted, needs_whole)) {
      whole = made.is_split() ? AllGather(local, type.dims, made, ranks_)
                              : FromSum(AllReduce(local, ranks_), type.dtype);
    }
    std::vector<Value> versions;
    for (const Sharding& to : choice.wanted) {
      if (Same(made, to)) {
        versions.push_back(local);
      } else if (whole) {
        versions.push_back(to.is_whole() ? *whole : TakePart(*whole, to, ranks_, is_constant_[id]));
      } else {
        versions.push_back(made.is_split() ? AllToAll(local, type.dims, made, to, ranks_)
                                           : FromSum(ReduceScatter(local, to, ranks_), type.dtype));
      }
    }
    return versions;
  }

  Value Compute(ir::Id id) const {
    const ir::Instruction& instruction = function_[id];
    const Choice& choice = plan_.choices[id];
    if (const auto* result = instruction.As<ir::Result>();
        result != nullptr && plan_.choices[instruction.operands[0]].body != nullptr) {
      return versions_[instruction.operands[0]][result->index];
    }
    std::vector<Value> operands = OperandsOf(id);
    ir::Type type = {instruction.type.dtype,
                     LocalDims(instruction.type.dims, choice.result, ranks_)};
    if (instruction.Is<ir::Gather>() || instruction.Is<ir::Scatter>())
      return Index(id, operands, type);
    if (instruction.Is<ir::Reduce>() && choice.result.is_whole() && choice.operands[0].is_split())
      return ReduceOverRanks(instruction, operands[0]);
    if (!choice.result.is_partial()) return builder_.Add(instruction.primitive, operands, type);

    // A term of a sum is not rounded to 16 bits.
    if (const auto* dot = instruction.As<ir::Dot>()) {
      return Cast(builder_.Add(*dot, operands, {dot->accumulator, type.dims}), SumType(type.dtype));
    }
    for (Value& operand : operands) operand = AsTerm(operand);
    return builder_.Add(instruction.primitive, operands, {SumType(type.dtype), type.dims});
  }

  Value ReduceOverRanks(const ir::Instruction& reduce, Value part) const {
    const Value own = Unsqueeze(builder_.Add(reduce.primitive, {part}, reduce.type), 0);
    Dims dims = reduce.type.dims;
    dims.insert(dims.begin(), ranks_.count);
    return Reduce(reduce.As<ir::Reduce>()->combine,
                  AllGather(own, dims, SplitAlong(0, ranks_.count, ranks_.count), ranks_), {0});
  }

  // A Gather or a Scatter.
  Value Index(ir::Id id, std::vector<Value> operands, ir::Type type) const {
    const ir::Instruction& instruction = function_[id];
    const Choice& choice = plan_.choices[id];
    const Sharding& split = choice.operands[0];
    const Sharding& of_indices = choice.operands.back();
    if (split.is_split()) {
      const Dims& dims = function_[instruction.operands[0]].type.dims;
      Value& index = operands[operands.size() - dims.size() + split.axis];
      if (of_indices.is_whole())
        return IndexOwnRange(instruction, operands, index, dims[split.axis], split);
      index = Broadcast(builder_.Iota(index.dim(of_indices.axis)), index.dims(), {of_indices.axis});
    } else if (choice.result.is_partial()) {
      // One rank alone brings what the updates are added to.
      const Value x = AsTerm(operands[0]);
      const bool is_zero = ir::AsFixedSplat(x) == 0;
      operands[0] =
          is_zero ? x : Select(Equal(builder_.Integer(Dim::Varying(ranks_.own)), 0), x, 0);
      operands[1] = AsTerm(operands[1]);
      type.dtype = x.dtype();
    }
    return builder_.Add(instruction.primitive, operands, type);
  }

  // Fails the run for an index outside [0, extent). What is only broadcast is checked once.
  Value Checked(Value index, Dim extent) const {
    const auto* view = index.instruction().As<ir::View>();
    if (view == nullptr || !ir::OnlyBroadcasts(*view, index.operand(0).dims(), index.dims()))
      return Gather(builder_.Iota(extent), {index});
    return builder_.Add(*view, {Checked(index.operand(0), extent)}, index.type());
  }

  // `index` is the operand that points into the split axis. Another rank's index goes to an element
  // that does not count. So does one that is out of range, which is reported for the whole axis.
  Value IndexOwnRange(const ir::Instruction& instruction, std::vector<Value>& operands,
                      Value& index, Dim extent, const Sharding& split) const {
    const Value x = operands[0];
    const Dim count = x.dim(split.axis);
    const Value own = index - ShareOf(split.units, ranks_).first.AsVarying() * split.unit;
    const Value is_own = (own >= 0) & (own < count) & Equal(Checked(index, extent), index);
    const bool gathers = instruction.Is<ir::Gather>();
    index = Select(is_own, own, builder_.Integer(gathers ? 0 : count));
    if (!gathers) {
      const Value zero = FromSum(builder_.Scalar(SumType(x.dtype()), 0), x.dtype());
      operands[0] = PadAxis(x, split.axis, 0, 1, zero);
      return Slice(builder_.Add(instruction.primitive, operands, operands[0].type()), split.axis, 0,
                   count);
    }
    // Adding -0 changes no float.
    const Value nothing = builder_.Full(SumType(x.dtype()), index.dims(), -0.0);
    if (count == 0) return nothing;
    return Select(is_own, AsTerm(builder_.Copy(instruction, operands)), nothing);
  }

  std::vector<Value> RunLoop(ir::Id id) const {
    const ir::Loop& loop = *function_[id].As<ir::Call>()->callee->loop;
    std::vector<Value> operands = OperandsOf(id);
    const std::vector<Value> states(operands.begin(), operands.begin() + loop.states);
    std::vector<Value> sequences(operands.begin() + loop.states,
                                 operands.begin() + loop.states + loop.sequences);
    sequences.push_back(builder_.Iota(loop.count));
    const auto step = [&](Values now, Values rows) -> ops::LoopValues {
      std::ranges::copy(rows.first(loop.sequences), std::ranges::copy(now, operands.begin()).out);
      const std::vector<Value> next = Localize(
          builder_, loop.body, *plan_.choices[id].body, ranks_,
          [&](ir::Id inner) { return operands[loop.body[inner].As<ir::Parameter>()->index]; });
      return {{next.begin(), next.begin() + loop.states}, {next.begin() + loop.states, next.end()}};
    };
    ops::LoopValues results = Loop(states, sequences, step);
    results.states.insert(results.states.end(), results.outputs.begin(), results.outputs.end());
    return std::move(results.states);
  }

  ir::Builder& builder_;
  const ir::Function& function_;
  const Plan& plan_;
  const Ranks ranks_;
  // Per instruction, a value for each of Choice::wanted. For a loop with a plan, its results.
  std::vector<std::vector<Value>> versions_;
  std::vector<bool> is_constant_;
};

}  // namespace

std::vector<Value> Localize(ir::Builder& builder, const ir::Function& function, const Plan& plan,
                            Ranks ranks, absl::FunctionRef<Value(ir::Id)> parameters) {
  return Localizer(builder, function, plan, ranks).Run(parameters);
}

}  // namespace subjit::shard
