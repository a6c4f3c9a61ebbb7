#include "compiler/lower/marks.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "compiler/lower/replace.h"
#include "compiler/ops/native/mark_ops.h"
#include "compiler/transforms/shard/localize.h"
#include "compiler/transforms/vjp/backprop.h"
#include "compiler/transforms/vjp/residuals.h"

namespace subjit {
namespace {

using ops::Value;

// Above the position of any argument, and below the stand-ins of a loop's body.
constexpr int kFirstStandIn = 1 << 27;

int IndexOf(const ir::Instruction& parameter) { return parameter.As<ir::Parameter>()->index; }

// The value that has the same elements in the same order. The Builder looks through the others.
Value Beneath(Value x) {
  while (x.builder().ok() && !x.instruction().operands.empty() &&
         (x.instruction().Is<ir::View>() || x.instruction().Is<ir::Reshape>()) &&
         Same(x.size(), x.operand(0).size()) && Reshape(x.operand(0), x.dims()).id() == x.id()) {
    x = x.operand(0);
  }
  return x;
}

}  // namespace

Marks::Marks(ir::Builder& builder, const Graph& subgraph)
    : builder_(builder), subgraph_(subgraph), is_read_(subgraph.values.size()) {
  std::vector<bool> varies(subgraph.values.size());
  for (const GraphNode& node : subgraph.nodes) {
    bool follows = false;
    for (const ValueId id : node.inputs) {
      if (id == kNoValue) continue;
      is_read_[id] = true;
      follows |= varies[id];
    }
    is_differentiated_.push_back(follows);
    for (const ValueId id : node.outputs) {
      if (id != kNoValue)
        varies[id] =
            ops::IsMark(node, ops::kVariable) || (follows && !ops::IsMark(node, ops::kGradient));
    }
  }
}

Value Marks::StandIn(ir::Type type) {
  return builder_.Parameter(std::move(type), kFirstStandIn + builder_.size());
}

void Marks::Lower(ops::OpContext& op, bool outermost) {
  const GraphNode& node = op.node();
  if (!op.HasOutput(0)) op.Invalid("its first output cannot be left out");
  if (!op.ok()) return;
  if (ops::IsMark(node, ops::kWhole)) return LowerWhole(op, outermost);
  if (ops::IsMark(node, ops::kGradient)) return LowerGradient(op);
  const Value x = op.Input(0);
  if (ops::IsMark(node, ops::kVariable)) {
    const Value variable = StandIn(x.type());
    variables_[variable.id()] = x;
    return op.SetOutput(0, variable);
  }
  if (is_read_[node.outputs[0]]) op.Invalid("only an output can be a Part");
  split_outputs_[node.outputs[0]] = ReadSplit(op, x.dims());
  op.SetOutput(0, x);
}

shard::Sharding Marks::ReadSplit(ops::OpContext& op, const Dims& dims) {
  const int64_t own = op.Int("rank");
  const int64_t count = op.Int("ranks");
  const int axis = op.Axis(op.Int("axis"), static_cast<int>(dims.size()));
  if (own < 0 || own >= count || count > shard::kMostRanks ||
      (ranks_ && (ranks_->own != own || ranks_->count != count))) {
    op.Invalid("it cannot be for rank ", own, " of ", count);
  }
  if (!op.ok()) return {};
  ranks_ = {static_cast<int>(own), static_cast<int>(count)};
  return shard::SplitAlong(axis, dims[axis], ranks_->count);
}

void Marks::LowerWhole(ops::OpContext& op, bool outermost) {
  const Value part = op.Input(0);
  const int axis = op.Axis(op.Int("axis"), part.rank());
  const Dim extent = AsExtent(op.KnownDim(1));
  if (!op.ok()) return;
  const std::pair key(op.node().inputs[0], axis);
  if (outermost && wholes_.contains(key)) return op.SetOutput(0, wholes_.at(key));

  Dims dims = part.dims();
  dims[axis] = extent;
  const shard::Sharding split = ReadSplit(op, dims);
  if (!ranks_ || !op.ok()) return;
  const Dims local = shard::LocalDims(dims, split, *ranks_);
  if (extent < 0 || part.dim(axis) != local[axis]) {
    op.Invalid("rank ", ranks_->own, " of ", ranks_->count, " has ", ops::Describe(part),
               ", but its part of ", ops::Describe(dims), " is ", ops::Describe(local),
               "; split it as numpy.array_split does");
    return;
  }
  // A program for larger extents also serves 1, but a rank that planned for 1 would choose
  // otherwise.
  for (const Dim dim : dims) std::ignore = dim > 1;
  const bool is_empty = Product(dims).Is(0);
  const Value whole =
      is_empty ? builder_.Full(part.dtype(), dims, 0) : StandIn({part.dtype(), dims});
  const bool is_strided = part.instruction().Is<ir::View>();
  const ir::Instruction& leaf = (is_strided ? part.operand(0) : part).instruction();
  if (!leaf.operands.empty() || (leaf.Is<ir::Parameter>() && IndexOf(leaf) >= kFirstStandIn))
    op.Invalid("a part must be an input or a constant of its launch");
  if (!is_empty && op.ok()) {
    splits_[IndexOf(whole.instruction())] = {
        split, leaf, is_strided ? std::optional(part.instruction()) : std::nullopt};
  }
  if (outermost) wholes_[key] = whole;
  op.SetOutput(0, whole);
}

void Marks::LowerGradient(ops::OpContext& op) {
  const int64_t ys = op.Int("outputs");
  const int64_t first_saved = 2 * std::clamp<int64_t>(ys, 0, op.input_count()) + op.output_count();
  const int64_t saved = (op.input_count() - first_saved) / 2;
  if (ys < 0 || saved < 0 || first_saved + 2 * saved != op.input_count())
    op.Invalid("its inputs do not fit its outputs");
  if (!op.ok()) return;

  const ir::Id first = builder_.size();
  vjp::Backprop backprop(builder_);
  for (int i = 2 * ys; i < first_saved; ++i) {
    if (!variables_.contains(op.Input(i).id()))
      op.Invalid("input ", i, " must be a Variable, in one launch with all that it leads to");
    backprop.Vary(op.Input(i));
  }
  for (int i = 0; i < ys && op.ok(); ++i) {
    const Value y = op.Input(i);
    const Value dy = op.HasInput(ys + i) ? op.Input(ys + i) : StandIn(y.type());
    if (!op.HasInput(ys + i)) unknown_cotangents_.push_back(dy);
    if (dy.dtype() != y.dtype() || dy.dims() != y.dims()) {
      op.Invalid("the cotangent of \"", subgraph_.values[op.node().inputs[i]].name, "\" is ",
                 ops::Describe(dy), ", but must be ", ops::Describe(y));
    }
    backprop.Add(y, dy);
  }
  backprop.Run();
  for (int i = 0; i < op.output_count(); ++i)
    op.SetOutput(i, backprop.GradientOf(op.Input(2 * ys + i)));
  for (int i = 0; i < saved; ++i)
    Substitute(op, op.Input(first_saved + i), op.Input(first_saved + saved + i));
  std::ranges::copy(backprop.attentions(), std::back_inserter(attentions_));
  backward_.emplace_back(first, builder_.size());
}

void Marks::Substitute(ops::OpContext& op, Value value, Value saved) {
  if (value.dtype() != saved.dtype() || value.dims() != saved.dims()) {
    op.Invalid("a residual is ", ops::Describe(saved), ", but these inputs give ",
               ops::Describe(value), "; pass the inputs and the residuals of one forward run");
  }
  const Value beneath = Beneath(value);
  const ir::Instruction& instruction = beneath.instruction();
  if (op.ok() && !instruction.operands.empty() && !vjp::IsExtreme(instruction))
    saved_[beneath.id()] = Reshape(saved, beneath.dims());
}

absl::StatusOr<Marks::Resolved> Marks::Resolve(ValueTable values) {
  std::vector<Value> outputs;
  std::vector<std::optional<shard::Sharding>> wanted;
  for (const ValueId id : subgraph_.outputs) {
    const std::optional<Value>& output = values[id];
    if (!output)
      return InvalidArgument("nothing makes the output \"", subgraph_.values[id].name, "\"");
    outputs.push_back(*output);
    const bool is_split = split_outputs_.contains(id);
    wanted.emplace_back(is_split ? split_outputs_.at(id) : shard::Sharding());
  }
  Resolved resolved;
  if (variables_.empty()) {
    SUBJIT_ASSIGN_OR_RETURN(resolved.function, builder_.Finish(outputs, &resolved.ids));
  } else {
    saved_.insert(variables_.begin(), variables_.end());
    // What is computed again waits for its first reader, and so takes memory only from then on.
    std::vector<bool> waits;
    for (ir::Id id = 0; id < builder_.size(); ++id) {
      const int source = builder_[id].instruction().source;
      waits.push_back(source >= 0 && is_differentiated_[source]);
    }
    for (const auto& [first, end] : backward_)
      std::fill(waits.begin() + first, waits.begin() + end, false);
    SUBJIT_ASSIGN_OR_RETURN(resolved.function,
                            WithReplacements(builder_, outputs, saved_, waits, resolved.ids));
  }
  const auto of_parameter = [&](int index) {
    return splits_.contains(index) ? splits_.at(index).sharding : shard::Sharding();
  };
  if (ranks_)
    resolved.plan = shard::Propagate(resolved.function, of_parameter, wanted, ranks_->count);
  return resolved;
}

absl::StatusOr<ir::Function> Marks::Finish(ValueTable values, ShardingReport* report) {
  if (!unknown_cotangents_.empty()) return InvalidArgument("a Gradient lacks a cotangent");
  SUBJIT_ASSIGN_OR_RETURN(Resolved resolved, Resolve(values));
  if (!resolved.plan || !ranks_) return std::move(resolved.function);
  const ir::Function& whole = resolved.function;
  if (report != nullptr) {
    report->digest = shard::DigestOf(whole, *resolved.plan, ranks_->count);
    if (report->describes) report->values = Describe(resolved, *resolved.plan, *ranks_, values);
  }
  ir::Builder local;
  return local.Finish(shard::Localize(local, whole, *resolved.plan, *ranks_, [&](ir::Id id) {
    const auto split = splits_.find(IndexOf(whole[id]));
    if (split == splits_.end()) return local.Copy(whole[id], {});
    const Value leaf = local.Copy(split->second.leaf, {});
    return split->second.view ? local.Copy(*split->second.view, {leaf}) : leaf;
  }));
}

std::string Marks::Describe(const Resolved& resolved, const shard::Plan& plan, shard::Ranks ranks,
                            ValueTable values) const {
  // The Builder drops a view that it has joined with the next, so that is followed by itself.
  std::vector<std::optional<std::pair<ir::Type, shard::Sharding>>> known(builder_.size());
  for (ir::Id id = 0; id < builder_.size(); ++id) {
    ir::Instruction view = builder_[id].instruction();
    if (const ir::Id kept = resolved.ids[id]; kept != ir::Builder::kDropped) {
      known[id] = {resolved.function[kept].type, plan.choices[kept].result};
    } else if (!view.Is<ir::View>() && !view.Is<ir::Reshape>()) {
      continue;
    } else if (const auto& operand = known[std::exchange(view.operands[0], 0)]) {
      const ir::Function alone = {{{ir::Parameter(), {}, operand->first}, view}, {1}};
      const std::optional<shard::Sharding> any;
      const auto given = [&](int /*parameter*/) { return operand->second; };
      known[id] = {view.type,
                   shard::Propagate(alone, given, {&any, 1}, ranks.count).choices[1].result};
    }
  }
  std::string text;
  for (const GraphNode& node : subgraph_.nodes) {
    for (const ValueId id : node.outputs) {
      const std::optional<Value> value = id == kNoValue ? std::nullopt : values[id];
      const auto found = value ? known[value->id()] : std::nullopt;
      if (!found) continue;
      const auto& [type, made] = *found;
      const shard::Sharding& sharding = split_outputs_.contains(id) ? split_outputs_.at(id) : made;
      absl::StrAppend(&text, "value \"", subgraph_.values[id].name,
                      "\": ", FormatType(type.dtype, ExampleShape(type.dims)),
                      sharding.is_whole() ? ", whole" : "",
                      sharding.is_partial() ? ", a partial sum" : "");
      if (sharding.is_split()) {
        absl::StrAppend(&text, ", split along axis ", sharding.axis, ", of which rank ", ranks.own,
                        " has ", ops::Describe(shard::LocalDims(type.dims, sharding, ranks)));
      }
      text += "\n";
    }
  }
  return text;
}

absl::StatusOr<std::vector<Residual>> Marks::ChooseResiduals(ValueTable values) {
  std::map<ir::Id, std::pair<ValueId, Dims>> named;  // By the ids of `builder_`.
  for (int position = 0; position < subgraph_.nodes.size(); ++position) {
    const GraphNode& node = subgraph_.nodes[position];
    for (const ValueId id : node.outputs) {
      const std::optional<Value> value = id == kNoValue ? std::nullopt : values[id];
      if (value && !ops::IsMark(node, ops::kGradient) && !ops::IsMark(node, ops::kPart))
        named.try_emplace(Beneath(*value).id(), id, value->dims());
    }
  }
  SUBJIT_ASSIGN_OR_RETURN(const Resolved resolved, Resolve(values));
  std::map<ir::Id, Residual> residuals;
  std::vector<ir::Id> savable;
  for (const auto& [old, value] : named) {
    const ir::Id id = resolved.ids[old];
    if (id == ir::Builder::kDropped) continue;
    const auto& [name, dims] = value;
    Residual residual = {name};
    if (resolved.plan && ranks_ && resolved.plan->choices[id].result.is_split()) {
      // It stays where it is, if users could name that split.
      const std::optional<shard::Sharding> split =
          Reshaped(resolved.plan->choices[id].result, resolved.function[id].type.dims, dims);
      if (!split || !Same(*split, shard::SplitAlong(split->axis, dims[split->axis], ranks_->count)))
        continue;
      residual.axis = split->axis;
    }
    if (residuals.try_emplace(id, residual).second) savable.push_back(id);
  }
  const auto kept = [&](std::span<const Value> olds) {
    std::vector<ir::Id> ids;
    for (const Value old : olds) ids.push_back(resolved.ids[old.id()]);
    std::erase(ids, ir::Builder::kDropped);
    return ids;
  };
  std::vector<Residual> chosen;
  for (const ir::Id id :
       vjp::ChooseSaved(resolved.function, kept(unknown_cotangents_), kept(attentions_), savable)) {
    chosen.push_back(residuals.at(id));
  }
  return chosen;
}

}  // namespace subjit
