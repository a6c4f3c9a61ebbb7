#include "compiler/transforms/vjp/backprop.h"

#include <utility>

#include "compiler/transforms/vjp/rules.h"

namespace subjit::vjp {

using ops::Value;

void Backprop::Vary(Value leaf, bool wants_gradient) {
  if (leaf.instruction().Is<ir::Parameter>()) leaves_[leaf.id()] = wants_gradient;
}

bool Backprop::IsActive(Value x) { return FactsOf(x).is_active; }

Backprop::Facts Backprop::FactsOf(Value x) {
  for (auto id = static_cast<ir::Id>(facts_.size()); id <= x.id(); ++id) {
    const Value value = builder_[id];
    const ir::Instruction& instruction = value.instruction();
    Facts facts;
    if (const auto leaf = leaves_.find(id); leaf != leaves_.end()) facts = {true, leaf->second};
    for (const ir::Id operand : instruction.operands) {
      facts.varies |= facts_[operand].varies;
      facts.is_active |= facts_[operand].is_active;
    }
    if (!facts.varies && outer_ != nullptr) facts.is_active = outer_->IsActive(value);
    facts.is_active &= IsFloat(value.dtype()) || !instruction.results().empty();
    facts_.push_back(facts);
  }
  return facts_[x.id()];
}

void Backprop::Add(Value x, Value cotangent) {
  if (!builder_.ok() || !IsActive(x) || x.size().Is(0)) return;
  cotangent = Broadcast(Cast(cotangent, ComputeType(x.dtype())), x.dims());
  if (!FactsOf(x).varies) {
    invariant_terms_.push_back({x, cotangent});
  } else if (const auto [entry, is_new] = pending_.try_emplace(x.id(), cotangent); !is_new) {
    entry->second = entry->second + cotangent;
  }
}

void Backprop::Run() {
  while (!pending_.empty() && builder_.ok()) {
    const auto [id, dy] = *pending_.rbegin();
    pending_.erase(id);
    const Value y = builder_[id];
    builder_.set_source(y.instruction().source);
    if (leaves_.contains(id)) {
      of_leaves_[id] = dy;
    } else if (const auto* result = y.instruction().As<ir::Result>()) {
      const Value call = y.operand(0);
      std::vector<std::optional<Value>>& cotangents = of_results_[call.id()];
      cotangents.resize(call.instruction().results().size());
      cotangents[result->index] = dy;
      pending_[call.id()] = dy;  // Only its place in the order counts.
    } else if (const auto* call = y.instruction().As<ir::Call>()) {
      if (call->callee->loop == nullptr) {
        builder_.Fail(Unimplemented("a custom op has no gradient"));
      } else {
        PullBackLoop(*this, y, std::exchange(of_results_[id], {}));
      }
    } else if (!PullBackSoftmax(*this, y, dy)) {
      PullBack(*this, y, dy);
    }
  }
}

std::optional<Value> Backprop::CotangentOf(Value leaf) const {
  const auto found = of_leaves_.find(leaf.id());
  return found == of_leaves_.end() ? std::nullopt : std::optional(found->second);
}

Value Backprop::GradientOf(Value leaf) const {
  const std::optional<Value> cotangent = CotangentOf(leaf);
  return cotangent ? Cast(*cotangent, leaf.dtype()) : builder_.Full(leaf.dtype(), leaf.dims(), 0);
}

}  // namespace subjit::vjp
