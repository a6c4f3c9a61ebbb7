#include "graph/model.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <variant>

#include "graph/captures.h"
#include "support/status.h"

namespace subjit {
namespace {

using Body = std::shared_ptr<const Graph>;

// A body that reads a constant of an outer graph has a copy of the value, which shares its data.
ValueId FindCopy(const Graph& body, const GraphValue& constant) {
  const auto found = std::ranges::find_if(body.values, [&](const GraphValue& value) {
    return value.data && value.data->data() == constant.data->data() && value.name == constant.name;
  });
  return found == body.values.end() ? kNoValue : static_cast<ValueId>(found - body.values.begin());
}

bool HasBodyThatReads(const GraphNode& node, const GraphValue& constant) {
  return std::ranges::any_of(node.attributes, [&](const auto& entry) {
    const Body* const body = std::get_if<Body>(&entry.second);
    const auto reads = [&](const GraphNode& inner) { return HasBodyThatReads(inner, constant); };
    return body != nullptr &&
           (FindCopy(**body, constant) != kNoValue || std::ranges::any_of((*body)->nodes, reads));
  });
}

// Makes the graph's copy of `constant` its last input, which the bodies that read it capture.
void MakeInput(Graph& graph, const GraphValue& constant, const GraphValue& declaration) {
  ValueId id = FindCopy(graph, constant);
  if (id == kNoValue) {
    id = static_cast<ValueId>(graph.values.size());
    graph.values.emplace_back();
  }
  graph.values[id] = declaration;
  graph.inputs.push_back(id);
  for (GraphNode& node : graph.nodes) {
    if (!HasBodyThatReads(node, constant)) continue;
    for (auto& [name, attribute] : node.attributes) {
      if (Body* const body = std::get_if<Body>(&attribute)) {
        Graph changed = **body;
        MakeInput(changed, constant, declaration);
        *body = std::make_shared<const Graph>(std::move(changed));
      }
    }
    const int64_t captures = CaptureCount(node) + 1;
    node.attributes[kCapturesAttribute] = captures;
    node.inputs.push_back(id);
  }
}

}  // namespace

absl::StatusOr<Model> Override(Model model, std::span<const std::string> names) {
  std::map<ValueId, GraphValue>& optional = model.info.optional_inputs;
  for (const std::string& name : names) {
    const auto found = std::ranges::find_if(
        optional, [&](const auto& entry) { return entry.second.name == name; });
    if (found == optional.end()) {
      return InvalidArgument("cannot override \"", name, "\": it is not an initializer that the ",
                             "model also lists as an input, or it is overridden already");
    }
    const GraphValue constant = model.graph.values[found->first];
    MakeInput(model.graph, constant, found->second);
    optional.erase(found);
  }
  return model;
}

std::optional<GraphValue> FindWeight(const Graph& graph, const std::string& name) {
  for (const GraphValue& value : graph.values) {
    if (value.data && value.name == name) return value;
  }
  for (const GraphNode& node : graph.nodes) {
    for (const auto& [key, attribute] : node.attributes) {
      const Body* const body = std::get_if<Body>(&attribute);
      if (auto found = body != nullptr ? FindWeight(**body, name) : std::nullopt) return found;
    }
  }
  return std::nullopt;
}

GraphValue DeclarationOf(const GraphValue& constant) {
  GraphValue declaration = {
      .name = constant.name, .dtype = constant.data->dtype(), .split_axis = constant.split_axis};
  std::vector<DeclaredDim>& shape = declaration.shape.emplace();
  for (const int64_t extent : constant.data->shape()) shape.push_back({.size = extent});
  return declaration;
}

void MakeInput(Graph& graph, const GraphValue& constant) {
  MakeInput(graph, constant, DeclarationOf(constant));
}

absl::StatusOr<Model> WithWeightsAsInputs(Model model, std::span<const std::string> names) {
  for (const std::string& name : names) {
    const std::optional<GraphValue> weight = FindWeight(model.graph, name);
    if (!weight)
      return InvalidArgument("the model has no weight \"", name, "\", or it is an input already");
    MakeInput(model.graph, *weight);
    model.info.optional_inputs.erase(model.graph.inputs.back());
  }
  return model;
}

}  // namespace subjit
