#include "runtime/launch/score_constants.h"

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace subjit {
namespace {

enum class Stage : uint8_t { kNone, kQueriesOrKeys, kScores };

bool IsOneOf(const GraphNode& node, std::initializer_list<std::string_view> types) {
  return std::ranges::count(types, node.op_type) > 0;
}

Stage StageOfInputs(const GraphNode& node, Stage output) {
  if (node.op_type == "Softmax") return Stage::kScores;
  if (IsOneOf(node, {"Mul", "Cast", "Expand", "Identity", "Reshape", "Squeeze", "Transpose",
                     "Unsqueeze"}))
    return output;
  if (output != Stage::kScores) return Stage::kNone;
  if (IsOneOf(node, {"MatMul", "Einsum"})) return Stage::kQueriesOrKeys;
  return IsOneOf(node, {"Add", "Div", "Equal", "Not", "Tanh", "Trilu", "Where"}) ? output
                                                                                 : Stage::kNone;
}

bool IsOneConstant(const GraphValue& value) {
  return value.is_constant_argument && value.shape &&
         std::ranges::all_of(*value.shape, [](const DeclaredDim& dim) { return dim.size == 1; });
}

}  // namespace

std::vector<bool> FindScoreConstants(const Graph& body) {
  std::vector<Stage> stages(body.values.size());
  std::vector<bool> shapes_scores(body.values.size());
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    if (node->outputs.empty() || node->outputs[0] == kNoValue) continue;
    const Stage stage = StageOfInputs(*node, stages[node->outputs[0]]);
    for (const ValueId id : node->inputs) {
      if (id == kNoValue) continue;
      stages[id] = std::max(stages[id], stage);
      // What is added or multiplied as a matrix is a weight, however small. Masks also come after a
      // softmax, and in a backward pass without one.
      if (IsOneOf(*node, {"Equal", "Where"}) ||
          (stage != Stage::kNone && IsOneOf(*node, {"Cast", "Div", "Expand", "Mul"}))) {
        shapes_scores[id] = true;
      }
    }
  }
  std::vector<bool> found;
  for (const ValueId id : body.inputs)
    found.push_back(shapes_scores[id] && IsOneConstant(body.values[id]));
  return found;
}

}  // namespace subjit
