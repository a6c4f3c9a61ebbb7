#include "compiler/fusion/trace_memo.h"

#include <string>
#include <variant>

#include "compiler/fusion/roots.h"
#include "compiler/fusion/trace.h"
#include "support/encoding.h"
#include "support/overloaded.h"

namespace subjit::fusion {
namespace {

constexpr int kNotReached = -1;

// Appends what a trace sees of the primitive.
void WritePrimitive(const ir::Instruction& instruction, std::string& key) {
  encoding::Write(instruction.primitive.index(), key);
  encoding::Write(instruction.rounding, key);
  std::visit(
      Overloaded{
          [](const ir::Parameter&) {},
          [](const ir::Call&) {},
          [&](const ir::Literal& literal) {
            if (IsSplat(literal)) encoding::Write(ScalarBits(literal), key);
            for (int64_t i = 0; literal.is_symbolic() && i < literal.value.size(); ++i)
              encoding::Write(literal[i], key);
          },
          [&](const ir::Gather&) { encoding::Write(instruction.source, key); },  // Its fault.
          [&](const auto& primitive) { encoding::Write(primitive, key); },
      },
      instruction.primitive);
}

void Renumber(kernel::Dispatch& dispatch, std::span<const int> numbers) {
  for (kernel::BufferId& buffer : dispatch.buffers) {
    if (buffer != kStatusBuffer) buffer = numbers[buffer];
  }
  for (int& source : dispatch.sources) source = numbers[source];
}

}  // namespace

TraceMemo::TraceMemo(const ir::Function& function, const std::vector<bool>& is_root)
    : function_(function), is_root_(is_root), positions_(function.size(), kNotReached) {
  absl::flat_hash_map<std::string, int> numbers;
  std::string key;
  const auto number = [&] { return numbers.try_emplace(key, numbers.size()).first->second; };
  for (const ir::Instruction& instruction : function.instructions) {
    key.clear();
    encoding::Write(instruction.type, key);
    types_.push_back(number());
    WritePrimitive(instruction, key);
    forms_.push_back(number());
  }
}

// Lists the instruction after its operands. The depth is that of an inlined expression.
void TraceMemo::Describe(ir::Id id, bool is_member) {
  if (positions_[id] != kNotReached) return;
  if (is_root_[id] && !is_member) {
    structure_.push_back(types_[id]);
  } else {
    const auto& operands = function_[id].operands;
    for (ir::Id operand : operands) Describe(operand, /*is_member=*/false);
    structure_.insert(structure_.end(),
                      {forms_[id], is_member ? 1 : 0, static_cast<int>(operands.size())});
    for (ir::Id operand : operands) structure_.push_back(positions_[operand]);
  }
  positions_[id] = static_cast<int>(reached_.size());
  reached_.push_back(id);
}

Traced TraceMemo::Trace(std::span<const ir::Id> members) {
  for (ir::Id id : reached_) positions_[id] = kNotReached;
  reached_.clear();
  structure_.clear();
  for (ir::Id id : members) Describe(id, /*is_member=*/true);

  const auto [entry, is_new] = dispatches_.try_emplace(structure_);
  if (is_new) {
    entry->second = TraceGroup(function_, is_root_, members);
    if (entry->second.dispatch) Renumber(*entry->second.dispatch, positions_);
  }
  Traced traced = entry->second;
  if (traced.dispatch) Renumber(*traced.dispatch, reached_);
  return traced;
}

}  // namespace subjit::fusion
