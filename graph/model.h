// A graph with what its ONNX file says besides.

#ifndef SUBJIT_GRAPH_MODEL_H_
#define SUBJIT_GRAPH_MODEL_H_

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"

namespace subjit {

struct ModelInfo {
  // The initializers that are also listed as inputs, each with its declaration as an input. They
  // are constants like any other, and cost nothing, until they are overridden.
  std::map<ValueId, GraphValue> optional_inputs;

  std::vector<std::string> files;  // The absolute paths of the model and its external data.
};

struct Model {
  Graph graph;
  ModelInfo info;
};

// Makes the named optional inputs into inputs, which follow the others in this order.
absl::StatusOr<Model> Override(Model model, std::span<const std::string> names);

// The constant of this name in the graph or in a body, if there is one.
std::optional<GraphValue> FindWeight(const Graph& graph, const std::string& name);

// An input with the constant's name, dtype and shape.
GraphValue DeclarationOf(const GraphValue& constant);

// Makes a constant the graph's last input, which is declared so.
void MakeInput(Graph& graph, const GraphValue& constant);

// The same for the weights of these names, in this order.
absl::StatusOr<Model> WithWeightsAsInputs(Model model, std::span<const std::string> names);

}  // namespace subjit

#endif  // SUBJIT_GRAPH_MODEL_H_
