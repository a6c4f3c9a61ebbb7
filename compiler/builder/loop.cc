// The body is built among the Builder's other instructions, over Parameters that stand in for the
// states and the rows. What depends on those is then copied into a Function of its own.

#include "compiler/builder/loop.h"

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/builder/builder.h"
#include "compiler/builder/simplify.h"

namespace subjit::ops {
namespace {

// Above the position of any argument.
constexpr int kFirstStandIn = 1 << 28;

// Work on this many elements fills a machine as it is. Doing it for all iterations at once would
// only take memory.
constexpr int64_t kMostHoistedPerRow = 1 << 18;

Dims WithCount(Dim count, Dims dims) {
  dims.insert(dims.begin(), count);
  return dims;
}

Dims RowDims(Value sequence) { return {sequence.dims().begin() + 1, sequence.dims().end()}; }

bool CostsNothing(const ir::Instruction& instruction) {
  return instruction.Is<ir::View>() || instruction.Is<ir::Reshape>() ||
         instruction.Is<ir::Iota>() || instruction.Is<ir::Literal>();
}

// What a value depends on.
enum class Level : uint8_t {
  kInvariant,
  kRows,   // On rows and invariants, and it can be computed for all iterations at once.
  kState,  // Or on rows in some other way.
};

class Outliner {
 public:
  Outliner(ir::Builder& outer, Dim count) : outer_(outer), count_(count) {}

  Value AddState(Value initial) { return StandIn(initial.type(), Level::kState); }

  Value AddRow(Value sequence) {
    const Value row = StandIn({sequence.dtype(), RowDims(sequence)}, Level::kRows);
    stacked_[row.id()] = sequence;
    return row;
  }

  // `states` are the stand-ins for `initial`. An empty tensor is no part of the loop.
  LoopValues Finish(Values initial, Values states, const LoopValues& next) {
    LoopValues results = {{initial.begin(), initial.end()}};
    for (const Value row : next.outputs) {
      results.outputs.push_back(outer_.Full(row.dtype(), WithCount(count_, row.dims()), 0));
    }
    if (count_ == 0) return results;

    std::vector<Value*> places;
    std::vector<Value> computed;
    for (size_t i = 0; i < states.size(); ++i) {
      if (states[i].size() == 0) continue;
      Pass(states[i], initial[i]);
      places.push_back(&results.states[i]);
      computed.push_back(next.states[i]);
    }
    ir::Loop loop = {.count = count_, .states = static_cast<int>(places.size())};
    for (size_t i = 0; i < next.outputs.size(); ++i) {
      if (next.outputs[i].size() == 0) continue;
      places.push_back(&results.outputs[i]);
      computed.push_back(next.outputs[i]);
    }
    if (computed.empty()) return results;

    Classify();
    loop.sequences = CopyBody(computed);
    for (Value& value : computed) value = copies_.at(value.id());
    absl::StatusOr<ir::Function> body = inner_.Finish(computed);
    if (!body.ok()) outer_.Fail(body.status());
    if (!outer_.ok()) return results;
    loop.body = *std::move(body);

    ir::Callee callee = {.loop = std::make_shared<const ir::Loop>(std::move(loop))};
    for (const Value* place : places) callee.results.push_back(place->type());
    const std::vector<Value> given =
        outer_.AddCall(std::make_shared<const ir::Callee>(std::move(callee)), operands_);
    for (size_t i = 0; i < places.size(); ++i) *places[i] = given[i];
    return results;
  }

 private:
  Value StandIn(const ir::Type& type, Level level) {
    if (type.size() == 0) return outer_.Full(type.dtype, type.dims, 0);
    const Value value = outer_.Parameter(type, kFirstStandIn + outer_.size());
    levels_[value.id()] = level;
    return value;
  }

  Level LevelOf(ir::Id id) const {
    const auto found = levels_.find(id);
    return found == levels_.end() ? Level::kInvariant : found->second;
  }

  void Classify() {
    for (ir::Id id = first_; id < outer_.size(); ++id) {
      const ir::Instruction& instruction = outer_[id].instruction();
      Level level = LevelOf(id);
      for (const ir::Id operand : instruction.operands) level = std::max(level, LevelOf(operand));
      if (level != Level::kInvariant && instruction.Is<ir::Call>()) {
        outer_.Fail(Unimplemented("a loop cannot hold another loop or a custom op"));
      }
      levels_[id] = level == Level::kRows && !CanStack(instruction) ? Level::kState : level;
      if (levels_[id] == Level::kState) NoteWraps(outer_[id]);
    }
  }

  // Negative indices are wrapped beside their check, whose message undoes that (ir::CountsFromEnd).
  void NoteWraps(Value indexed) {
    const ir::Instruction& instruction = indexed.instruction();
    if (!instruction.Is<ir::Gather>() && !instruction.Is<ir::Scatter>()) return;
    const auto origin = [](Value value) {
      while (value.instruction().Is<ir::View>() || value.instruction().Is<ir::Reshape>())
        value = value.operand(0);
      return value;
    };
    for (int i = instruction.Is<ir::Gather>() ? 1 : 2; i < instruction.operands.size(); ++i) {
      const Value select = origin(indexed.operand(i));
      if (!ir::IsFn(select, Fn::kSelect)) continue;
      const Value is_negative = origin(select.operand(0));
      const Value sum = origin(select.operand(1));
      if (ir::IsFn(is_negative, Fn::kLess) && ir::IsFn(sum, Fn::kAdd))
        wraps_.insert({select.id(), is_negative.id(), sum.id()});
    }
  }

  bool CanStack(const ir::Instruction& instruction) const {
    const auto is_invariant = [&](int operand) {
      return LevelOf(instruction.operands[operand]) == Level::kInvariant;
    };
    if (instruction.Is<ir::Parameter>() || CostsNothing(instruction)) return true;
    const bool has_rule = instruction.Is<ir::Elementwise>() || instruction.Is<ir::Reduce>() ||
                          (instruction.Is<ir::Gather>() && is_invariant(0)) ||
                          (instruction.Is<ir::Dot>() && (is_invariant(0) || is_invariant(1)));
    return has_rule && instruction.type.size().typical() <= kMostHoistedPerRow;
  }

  // Whether the body reads it as a row of a sequence.
  bool IsRow(Value value) const {
    return LevelOf(value.id()) == Level::kRows &&
           (value.instruction().Is<ir::Parameter>() || value.instruction().Is<ir::Dot>());
  }

  bool IsCaptured(Value value) const {
    return LevelOf(value.id()) == Level::kInvariant && !CostsNothing(value.instruction()) &&
           !wraps_.contains(value.id());
  }

  // The values that `roots` need, operands first, looking no further than where `stops` holds.
  std::map<ir::Id, Value> Reach(Values roots, absl::FunctionRef<bool(Value)> stops) const {
    std::map<ir::Id, Value> reached;
    for (std::vector<Value> stack(roots.begin(), roots.end()); !stack.empty();) {
      const Value value = stack.back();
      stack.pop_back();
      if (!reached.emplace(value.id(), value).second || stops(value)) continue;
      for (const ir::Id operand : value.instruction().operands) stack.push_back(outer_[operand]);
    }
    return reached;
  }

  // Makes `value` a Parameter of the body, for which the loop gets `operand`.
  void Pass(Value value, Value operand) {
    copies_[value.id()] = inner_.Parameter(value.type(), static_cast<int>(operands_.size()));
    operands_.push_back(operand);
  }

  // Returns the number of sequences.
  int CopyBody(Values computed) {
    const std::map<ir::Id, Value> needed =
        Reach(computed, [&](Value value) { return IsRow(value) || IsCaptured(value); });
    int sequences = 0;
    for (const auto& [id, value] : needed) {
      if (!IsRow(value)) continue;
      Pass(value, Stacked(value));
      ++sequences;
    }
    for (const auto& [id, value] : needed) {
      if (copies_.contains(id)) continue;
      if (IsCaptured(value)) {
        Pass(value, value);
        continue;
      }
      std::vector<Value> operands;
      for (const ir::Id operand : value.instruction().operands) {
        operands.push_back(copies_.at(operand));
      }
      copies_[id] = inner_.Copy(value.instruction(), operands);
    }
    return sequences;
  }

  // The values that `row` has in all iterations.
  Value Stacked(Value row) {
    const auto is_ready = [&](Value value) {
      return LevelOf(value.id()) == Level::kInvariant || stacked_.contains(value.id());
    };
    for (const auto& [id, value] : Reach({row}, is_ready)) {
      if (is_ready(value)) continue;
      const Value stacked = value.instruction().Is<ir::Dot>() ? StackDot(value) : Stack(value);
      stacked_[id] = stacked;
    }
    return stacked_.at(row.id());
  }

  Value Stack(Value value) {
    ir::Primitive primitive = value.instruction().primitive;
    if (auto* view = std::get_if<ir::View>(&primitive)) {
      for (ir::View::Term& term : view->terms) {
        ++term.result_axis;
        ++term.operand_axis;
      }
      view->offsets = WithCount(0, view->offsets);
      view->terms.push_back({0, 0, 1});
    } else if (auto* reduce = std::get_if<ir::Reduce>(&primitive)) {
      for (int& axis : reduce->axes) ++axis;
    }
    std::vector<Value> operands;
    for (const ir::Id id : value.instruction().operands) {
      const Value operand = outer_[id];
      if (LevelOf(id) != Level::kInvariant) {
        operands.push_back(stacked_.at(id));
      } else if (operands.empty() && value.instruction().Is<ir::Gather>()) {
        operands.push_back(operand);
      } else {
        operands.push_back(Broadcast(operand, WithCount(count_, operand.dims())));
      }
    }
    return outer_.Add(std::move(primitive), operands,
                      {value.dtype(), WithCount(count_, value.dims())});
  }

  // The iterations become the first axis of m, or the last of n.
  Value StackDot(Value value) {
    const ir::Dot& dot = *value.instruction().As<ir::Dot>();
    Value a = value.operand(0);
    Value b = value.operand(1);
    int axis = dot.batch_rank;
    if (LevelOf(a.id()) == Level::kRows) {
      a = MoveAxis(stacked_.at(a.id()), 0, axis);
    } else {
      b = MoveAxis(stacked_.at(b.id()), 0, b.rank());
      axis = value.rank();
    }
    Dims dims = value.dims();
    dims.insert(dims.begin() + axis, count_);
    return MoveAxis(outer_.Add(dot, {a, b}, {value.dtype(), std::move(dims)}), axis, 0);
  }

  ir::Builder& outer_;
  const ir::Id first_ = outer_.size();
  const Dim count_;
  ir::Builder inner_;
  std::vector<Value> operands_;

  // By the outer Builder's ids.
  absl::flat_hash_map<ir::Id, Level> levels_;
  std::set<ir::Id> wraps_;
  absl::flat_hash_map<ir::Id, Value> stacked_;
  absl::flat_hash_map<ir::Id, Value> copies_;
};

LoopValues Once(Values states, Values sequences, LoopBody body) {
  std::vector<Value> rows;
  for (const Value sequence : sequences) rows.push_back(Squeeze(sequence, 0));
  LoopValues next = body(states, rows);
  for (Value& output : next.outputs) output = Unsqueeze(output, 0);
  return next;
}

}  // namespace

LoopValues Loop(Values states, Values sequences, LoopBody body) {
  ir::Builder& builder = sequences[0].builder();
  Dim count = sequences[0].dim(0);
  for (const Value sequence : sequences) {
    if (sequence.rank() == 0) builder.Invalid("a sequence cannot be a scalar");
    if (sequence.dim(0) != count) {
      builder.Invalid("its sequences have the lengths ", count.example(), " and ",
                      sequence.dim(0).example());
    }
    count = Unify(count, sequence.dim(0));
  }
  if (!builder.ok() || IsOne(count)) return Once(states, sequences, body);

  Outliner outliner(builder, count);
  std::vector<Value> stand_ins;
  std::vector<Value> rows;
  for (const Value state : states) stand_ins.push_back(outliner.AddState(state));
  for (const Value sequence : sequences) rows.push_back(outliner.AddRow(sequence));
  const LoopValues next = body(stand_ins, rows);
  return builder.ok() ? outliner.Finish(states, stand_ins, next) : next;
}

}  // namespace subjit::ops
