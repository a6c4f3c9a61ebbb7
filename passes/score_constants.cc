#include "passes/score_constants.h"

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

}  // namespace

std::vector<bool> ValuesThatShapeScores(const Graph& body) {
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
  return shapes_scores;
}

}  // namespace subjit
