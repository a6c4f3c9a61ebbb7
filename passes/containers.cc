#include "passes/containers.h"

#include <algorithm>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <variant>

namespace subjit {
namespace {

bool IsOneOf(const GraphNode& node, std::initializer_list<std::string_view> ops) {
  return node.domain.empty() && std::ranges::count(ops, node.op_type) > 0;
}

bool MakesContainer(const GraphNode& node) {
  return IsOneOf(node, {"Optional", "SequenceConstruct", "SequenceEmpty", "SequenceErase",
                        "SequenceInsert", "SequenceMap", "SplitToSequence"});
}

}  // namespace

bool HasContainers(const Graph& graph) {
  if (std::ranges::any_of(graph.values, &GraphValue::is_container)) return true;
  for (const GraphNode& node : graph.nodes) {
    if (MakesContainer(node)) return true;
    for (const auto& [name, attribute] : node.attributes) {
      const auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute);
      if (body != nullptr && HasContainers(**body)) return true;
    }
  }
  return false;
}

std::vector<bool> NodesThatMayTakeContainers(const Graph& graph, bool is_outermost) {
  std::vector<bool> may_be(graph.values.size());
  for (const ValueId id : graph.inputs)
    may_be[id] = !is_outermost || graph.values[id].is_container();
  std::vector<bool> may_take;
  for (const GraphNode& node : graph.nodes) {
    const bool takes = IsOneOf(node, {"Identity", "OptionalGetElement", "OptionalHasElement"}) &&
                       !node.inputs.empty() && node.inputs[0] != kNoValue && may_be[node.inputs[0]];
    may_take.push_back(takes);
    for (const ValueId id : node.outputs) {
      if (id != kNoValue)
        may_be[id] = takes || MakesContainer(node) || IsOneOf(node, {"If", "Loop"});
    }
  }
  return may_take;
}

}  // namespace subjit
