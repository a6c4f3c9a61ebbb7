#include "graph/validate.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "graph/captures.h"
#include "graph/limits.h"
#include "support/status.h"

namespace subjit {
namespace {

// What defines a value, if not the node at a position.
constexpr int kUndefined = -1;
constexpr int kInput = -2;
constexpr int kData = -3;

absl::Status CheckIds(const Graph& graph) {
  const auto in_range = [&](std::span<const ValueId> ids, ValueId lowest) {
    return std::ranges::all_of(
        ids, [&](ValueId id) { return id >= lowest && id < std::ssize(graph.values); });
  };
  if (!in_range(graph.inputs, 0) || !in_range(graph.outputs, 0)) {
    return InvalidArgument("an input or output of the graph is not one of its values");
  }
  for (const GraphNode& node : graph.nodes) {
    if (!in_range(node.inputs, kNoValue) || !in_range(node.outputs, kNoValue)) {
      return InvalidArgument("node \"", node.name, "\" (", node.op_type,
                             ") has an input or output that is not a value of the graph");
    }
    if (CaptureCount(node) < 0 || CaptureCount(node) > std::ssize(node.inputs)) {
      return InvalidArgument(DescribeNode(graph, node), " captures more inputs than it has");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int>> FindDefinitions(const Graph& graph) {
  std::vector<int> definitions;
  definitions.reserve(graph.values.size());
  for (const GraphValue& value : graph.values)
    definitions.push_back(value.data ? kData : kUndefined);

  const auto describe = [&](int definition) -> std::string {
    if (definition == kInput) return "as an input";
    if (definition == kData) return "as a constant";
    return "by " + DescribeNode(graph, graph.nodes[definition]);
  };
  const auto define = [&](std::span<const ValueId> ids, int definition) {
    for (const ValueId id : ids) {
      if (id == kNoValue) continue;
      if (definitions[id] != kUndefined) {
        return InvalidArgument("\"", graph.values[id].name,
                               "\" is defined twice: ", describe(definitions[id]), " and ",
                               describe(definition));
      }
      definitions[id] = definition;
    }
    return absl::OkStatus();
  };
  SUBJIT_RETURN_IF_ERROR(define(graph.inputs, kInput));
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    SUBJIT_RETURN_IF_ERROR(define(graph.nodes[i].outputs, i));
  }
  return definitions;
}

absl::Status CheckUses(const Graph& graph, std::span<const int> definitions) {
  const auto undefined = [&](ValueId id, const std::string& use) {
    return InvalidArgument(use, " \"", graph.values[id].name,
                           "\", which is undefined: no input, constant or node's output has it");
  };
  for (const GraphNode& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue && definitions[id] == kUndefined) {
        return undefined(id, DescribeNode(graph, node) + " reads");
      }
    }
  }
  for (const ValueId id : graph.outputs) {
    if (definitions[id] == kUndefined) return undefined(id, "the graph's outputs include");
  }
  return absl::OkStatus();
}

// A node on the path of a depth-first search, and how many of its inputs have been followed.
struct Visit {
  int node;
  size_t followed = 0;
};

absl::Status CycleError(const Graph& graph, std::span<const Visit> path, int start) {
  constexpr size_t kMostNamed = 8;
  const std::span<const Visit> cycle(std::ranges::find(path, start, &Visit::node), path.end());
  std::string text;
  for (const Visit& visit : cycle.first(std::min(cycle.size(), kMostNamed))) {
    const GraphNode& node = graph.nodes[visit.node];
    absl::StrAppend(&text, text.empty() ? "" : ", ", DescribeNode(graph, node), " needs \"",
                    graph.values[node.inputs[visit.followed - 1]].name, "\"");
  }
  if (cycle.size() > kMostNamed)
    absl::StrAppend(&text, ", and ", cycle.size() - kMostNamed, " more");
  return InvalidArgument("the graph has a cycle: ", text);
}

absl::StatusOr<std::vector<int>> SortedOrder(const Graph& graph, std::span<const int> definitions) {
  enum class State : uint8_t { kNew, kOnPath, kPlaced };
  std::vector<State> states(graph.nodes.size(), State::kNew);
  std::vector<int> order;
  std::vector<Visit> path;
  const auto enter = [&](int node) {
    if (states[node] != State::kNew) return;
    states[node] = State::kOnPath;
    path.push_back({node});
  };
  for (int root = 0; root < std::ssize(graph.nodes); ++root) {
    for (enter(root); !path.empty();) {
      Visit& visit = path.back();
      const std::vector<ValueId>& inputs = graph.nodes[visit.node].inputs;
      if (visit.followed == inputs.size()) {
        states[visit.node] = State::kPlaced;
        order.push_back(visit.node);
        path.pop_back();
        continue;
      }
      const ValueId input = inputs[visit.followed++];
      if (input == kNoValue || definitions[input] < 0) continue;
      const int producer = definitions[input];
      if (states[producer] == State::kOnPath) return CycleError(graph, path, producer);
      enter(producer);
    }
  }
  return order;
}

}  // namespace

absl::Status ValidateAndSort(Graph& graph) {
  SUBJIT_RETURN_IF_ERROR(CheckNodeCount(std::ssize(graph.nodes)));
  SUBJIT_RETURN_IF_ERROR(CheckIds(graph));
  SUBJIT_ASSIGN_OR_RETURN(const std::vector<int> definitions, FindDefinitions(graph));
  SUBJIT_RETURN_IF_ERROR(CheckUses(graph, definitions));
  SUBJIT_ASSIGN_OR_RETURN(const std::vector<int> order, SortedOrder(graph, definitions));
  if (std::ranges::is_sorted(order)) return absl::OkStatus();

  std::vector<GraphNode> nodes;
  nodes.reserve(order.size());
  for (const int position : order) nodes.push_back(std::move(graph.nodes[position]));
  graph.nodes = std::move(nodes);
  return absl::OkStatus();
}

}  // namespace subjit
