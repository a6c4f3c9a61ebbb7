#include "compiler/lower/replace.h"

#include <algorithm>
#include <optional>
#include <ranges>

namespace subjit {
namespace {

using ops::Value;

class Replacer {
 public:
  Replacer(ir::Builder& old, const absl::flat_hash_map<ir::Id, Value>& replacements)
      : old_(old), replacements_(replacements), copies_(old.size()), is_open_(old.size()) {}

  std::vector<bool> FindLive(absl::Span<const Value> outputs) const {
    std::vector<bool> is_live(old_.size());
    std::vector<ir::Id> left;
    for (const Value output : outputs) left.push_back(output.id());
    while (!left.empty()) {
      const ir::Id id = left.back();
      left.pop_back();
      if (!is_live[id]) std::ranges::copy(Needs(id), std::back_inserter(left));
      is_live[id] = true;
    }
    return is_live;
  }

  // After all that it needs.
  Value Copy(ir::Id root) {
    for (std::vector<ir::Id> stack = {root}; !stack.empty() && new_.ok();) {
      const ir::Id id = stack.back();
      if (copies_[id]) {
        stack.pop_back();
        continue;
      }
      const absl::InlinedVector<ir::Id, 4> needed = Needs(id);
      std::vector<Value> operands;
      for (const ir::Id x : std::views::reverse(needed)) {
        if (const std::optional<Value>& copy = copies_[x]) {
          operands.push_back(*copy);
        } else {
          stack.push_back(x);
        }
      }
      std::ranges::reverse(operands);
      if (stack.back() == id && operands.size() == needed.size()) {
        copies_[id] =
            replacements_.contains(id) ? operands[0] : new_.Copy(old_[id].instruction(), operands);
      } else if (is_open_[id]) {
        new_.Invalid("what is saved of a value depends on that value");
      }
      is_open_[id] = true;
    }
    return copies_[root].value_or(new_[0]);
  }

  absl::StatusOr<ir::Function> Finish(absl::Span<const Value> outputs,
                                      std::vector<ir::Id>& new_ids) {
    std::vector<Value> copied;
    for (const Value output : outputs) copied.push_back(Copy(output.id()));
    std::vector<ir::Id> ids;
    SUBJIT_ASSIGN_OR_RETURN(ir::Function function, new_.Finish(copied, &ids));
    for (const std::optional<Value>& copy : copies_)
      new_ids.push_back(copy ? ids[copy->id()] : ir::Builder::kDropped);
    return function;
  }

 private:
  absl::InlinedVector<ir::Id, 4> Needs(ir::Id id) const {
    const auto found = replacements_.find(id);
    if (found != replacements_.end()) return {found->second.id()};
    return old_[id].instruction().operands;
  }

  ir::Builder& old_;
  const absl::flat_hash_map<ir::Id, Value>& replacements_;
  ir::Builder new_;
  std::vector<std::optional<Value>> copies_;
  std::vector<bool> is_open_;  // What it needs has been asked for.
};

}  // namespace

absl::StatusOr<ir::Function> WithReplacements(
    ir::Builder& builder, absl::Span<const Value> outputs,
    const absl::flat_hash_map<ir::Id, Value>& replacements, const std::vector<bool>& waits,
    std::vector<ir::Id>& new_ids) {
  SUBJIT_RETURN_IF_ERROR(builder.status());
  Replacer replacer(builder, replacements);
  const std::vector<bool> is_live = replacer.FindLive(outputs);
  for (ir::Id id = 0; id < builder.size(); ++id) {
    if (is_live[id] && !waits[id]) replacer.Copy(id);
  }
  return replacer.Finish(outputs, new_ids);
}

}  // namespace subjit
