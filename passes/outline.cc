#include "passes/outline.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/lower/lower.h"
#include "compiler/lower/op_table.h"
#include "compiler/ops/onnx/scan.h"
#include "graph/captures.h"
#include "graph/model.h"
#include "passes/launch_node.h"

namespace subjit {
namespace {

// A constant with more elements is baked only if lowering cannot do without it.
constexpr int64_t kMaxOptionallyBaked = 64;

// Per value: whether it is an operand that is better known, such as an exponent, or is a constant
// that such an operand is computed from.
std::vector<bool> ValuesBetterKnown(const Graph& body) {
  std::vector<const ops::OpTraits*> traits;
  std::vector<bool> is_constant;
  for (const GraphValue& value : body.values) is_constant.push_back(value.data.has_value());
  for (const GraphNode& node : body.nodes) {
    traits.push_back(&(*ops::FindOp(node))->traits);
    bool folds = true;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      folds &= id == kNoValue || is_constant[id] || traits.back()->shape_only.contains(i);
    }
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) is_constant[id] = folds;
    }
  }

  std::vector<bool> wanted(body.values.size());
  for (size_t position = body.nodes.size(); position-- > 0;) {
    const GraphNode& node = body.nodes[position];
    const bool is_wanted = std::ranges::any_of(
        node.outputs, [&](ValueId id) { return id != kNoValue && wanted[id] && is_constant[id]; });
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoValue || traits[position]->shape_only.contains(i)) continue;
      if (is_wanted || traits[position]->better_known.contains(i)) wanted[node.inputs[i]] = true;
    }
  }
  return wanted;
}

// A few int64s or bools are sizes, positions or switches, which training does not change.
bool IsWorthBaking(const Tensor& data, bool is_better_known) {
  return data.size() <= kMaxOptionallyBaked &&
         (is_better_known || data.dtype() == DType::kInt64 || data.dtype() == DType::kBool);
}

// Turns the weights in a Scan's body into constants of `graph` that it captures. Those are packed
// once and stay out of the cache, which a loop's own constants would not.
void LiftWeights(Graph& graph, GraphNode& node) {
  const std::optional<ops::ScanParts> parts = ops::PartsOfScan(node);
  if (!parts) return;
  Graph body = *parts->body;
  const std::vector<bool> needed = ValuesNeededAtCompileTime(body);
  for (ValueId id = 0; id < std::ssize(body.values); ++id) {
    GraphValue& value = body.values[id];
    if (!value.data || needed[id] || value.data->size() <= 1) continue;
    node.attributes[kCapturesAttribute] = CaptureCount(node) + 1;
    node.inputs.push_back(static_cast<ValueId>(graph.values.size()));
    graph.values.push_back(value);
    body.inputs.push_back(id);
    value.data.reset();
  }
  node.attributes["body"] = std::make_shared<const Graph>(std::move(body));
}

}  // namespace

GraphNode Outline(const Graph& graph, std::span<const int> positions,
                  std::span<const ValueId> outputs, const std::vector<bool>& is_checked) {
  Graph body;
  absl::flat_hash_map<ValueId, ValueId> inner = {{kNoValue, kNoValue}};
  std::vector<ValueId> read_from_outside;
  const auto add = [&](ValueId id) {
    const GraphValue& value = graph.values[id];
    inner[id] = static_cast<ValueId>(body.values.size());
    body.values.push_back(value.data || is_checked[id] ? value : GraphValue{.name = value.name});
  };
  for (const int position : positions) {
    GraphNode& node = body.nodes.emplace_back(graph.nodes[position]);
    node.attributes.erase(kReasonAttribute);
    for (ValueId& id : node.inputs) {
      if (!inner.contains(id)) add(read_from_outside.emplace_back(id));
      id = inner[id];
    }
    for (ValueId& id : node.outputs) {
      if (id != kNoValue) add(id);
      id = inner[id];
    }
  }
  for (const ValueId id : outputs) body.outputs.push_back(inner[id]);
  for (GraphNode& node : body.nodes) LiftWeights(body, node);

  GraphNode launch{.outputs = {outputs.begin(), outputs.end()}};
  const std::vector<bool> needed = ValuesNeededAtCompileTime(body);
  const std::vector<bool> better_known = ValuesBetterKnown(body);
  for (const ValueId outer : read_from_outside) {
    const ValueId id = inner[outer];
    if (const std::optional<Tensor>& data = graph.values[outer].data) {
      if (needed[id] || IsWorthBaking(*data, better_known[id])) continue;
      body.values[id] = DeclarationOf(graph.values[outer]);
      body.values[id].is_constant_argument = true;
    }
    launch.inputs.push_back(outer);
    body.inputs.push_back(id);
  }
  SetLaunchBody(launch, std::make_shared<const Graph>(std::move(body)));
  return launch;
}

}  // namespace subjit
