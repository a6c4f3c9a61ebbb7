#include "passes/growths.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "compiler/ir/function.h"
#include "compiler/lower/lower.h"
#include "compiler/lower/op_table.h"
#include "compiler/ops/native/mark_ops.h"
#include "graph/attributes.h"

namespace subjit {
namespace {

// An attention op's output that is the Concat of an input and new rows.
struct Row {
  std::string_view domain;
  std::string_view op_type;
  size_t output;
  size_t past;
  int axis;
  size_t past_length = SIZE_MAX;  // With this input, the past is a buffer that is updated instead.
};

constexpr Row kRows[] = {
    {"", "Attention", 1, 4, 2},
    {"", "Attention", 2, 5, 2},
    {"com.microsoft", "Attention", 1, 4, 3, 6},
    {"com.microsoft", "MultiHeadAttention", 1, 6, 2, 8},
    {"com.microsoft", "MultiHeadAttention", 2, 7, 2, 8},
};

ValueId At(const std::vector<ValueId>& ids, size_t position) {
  return position < ids.size() ? ids[position] : kNoValue;
}

struct Past {
  ValueId value = kNoValue;
  int axis = 0;
};

// What the node's output `present` starts with.
Past PastOf(const GraphNode& node, ValueId present) {
  if (node.domain.empty() && node.op_type == "Concat") {
    const auto* axis = FindAttribute<int64_t>(node, "axis");
    if (axis == nullptr || *axis < -ir::kMaxRank || *axis >= ir::kMaxRank) return {};
    return {At(node.inputs, 0), static_cast<int>(*axis)};
  }
  for (const Row& row : kRows) {
    if (row.domain == node.domain && row.op_type == node.op_type &&
        At(node.outputs, row.output) == present && At(node.inputs, row.past_length) == kNoValue) {
      return {At(node.inputs, row.past), row.axis};
    }
  }
  return {};
}

bool MayGrow(const GraphValue& input, int axis) {
  if (input.is_constant_argument) return false;
  if (!input.shape) return true;
  if (axis < 0) axis += static_cast<int>(input.shape->size());
  return axis >= 0 && axis < std::ssize(*input.shape) && !(*input.shape)[axis].size;
}

bool MayBeAxis(const GraphValue& input, int axis, int64_t other) {
  if (axis >= 0) return axis == other;
  return !input.shape || axis + std::ssize(*input.shape) == other;
}

}  // namespace

std::vector<GrowingInput> FindGrowths(const Graph& body) {
  std::vector<const GraphNode*> producers(body.values.size());
  for (const GraphNode& node : body.nodes) {
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) producers[id] = &node;
    }
  }
  const auto before_identities = [&](ValueId id) {
    while (id != kNoValue && producers[id] != nullptr && producers[id]->domain.empty() &&
           producers[id]->op_type == "Identity") {
      id = At(producers[id]->inputs, 0);
    }
    return id;
  };
  // With the axis of that mark, if it comes through one.
  const auto before = [&](const char* mark,
                          ValueId id) -> std::pair<ValueId, std::optional<int64_t>> {
    id = before_identities(id);
    const GraphNode* const node = id == kNoValue ? nullptr : producers[id];
    const auto* axis =
        node && ops::IsMark(*node, mark) ? FindAttribute<int64_t>(*node, "axis") : nullptr;
    if (axis == nullptr) return {id, std::nullopt};
    return {before_identities(node->inputs[0]), *axis};
  };

  std::vector<GrowingInput> growths;
  for (int output = 0; output < std::ssize(body.outputs); ++output) {
    const auto [present, split] = before(ops::kPart, body.outputs[output]);
    if (present == kNoValue || producers[present] == nullptr) continue;
    const Past past = PastOf(*producers[present], present);
    const auto [start, split_of_start] = before(ops::kWhole, past.value);
    const auto found = std::ranges::find(body.inputs, start);
    if (found == body.inputs.end() || !MayGrow(body.values[*found], past.axis)) continue;
    // A rank's part grows if it is split as before, and along another axis.
    if (split != split_of_start || (split && MayBeAxis(body.values[start], past.axis, *split)))
      continue;
    const auto input = static_cast<int>(found - body.inputs.begin());
    if (std::ranges::count(growths, input, &GrowingInput::input) > 0) continue;
    growths.push_back({input, {output, past.axis}});
  }
  if (growths.empty()) return growths;
  const std::vector<bool> needed = ValuesNeededAtCompileTime(body);
  std::erase_if(growths, [&](const GrowingInput& each) { return needed[body.inputs[each.input]]; });
  return growths;
}

bool ReadsElements(const Graph& body, int input) {
  const ValueId id = body.inputs[input];
  for (const GraphNode& node : body.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == id && !ops::TraitsOf(node).shape_only.contains(i)) return true;
    }
  }
  return std::ranges::count(body.outputs, id) > 0;
}

}  // namespace subjit
