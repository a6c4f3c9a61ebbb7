#include "runtime/input_checker.h"

#include <cstdint>
#include <map>
#include <string>

#include "runtime/signer.h"
#include "support/status.h"

namespace subjit {

InputChecker::InputChecker(const Graph& graph) : graph_(graph) {
  std::map<std::string, Axis> first_uses;
  for (int input = 0; input < std::ssize(graph.inputs); ++input) {
    const GraphValue& value = graph.values[graph.inputs[input]];
    for (int axis = 0; value.shape && axis < std::ssize(*value.shape); ++axis) {
      // Some exporters write these for a dimension that has no name.
      const std::string& symbol = (*value.shape)[axis].symbol;
      if (symbol.empty() || symbol == "?" || symbol == "None" || symbol == "-1") continue;
      const auto [first, is_new] = first_uses.try_emplace(symbol, Axis{input, axis});
      if (!is_new) ties_.push_back({first->second, {input, axis}});
    }
  }
}

absl::Status InputChecker::Check(std::span<const TensorView> inputs) const {
  if (inputs.size() != graph_.inputs.size()) {
    return InvalidArgument("got ", inputs.size(), " inputs, but the graph takes ",
                           graph_.inputs.size());
  }
  for (int input = 0; input < std::ssize(inputs); ++input) {
    SUBJIT_RETURN_IF_ERROR(CheckDeclared(graph_, input, inputs[input]));
  }
  for (const auto& [first, second] : ties_) {
    const int64_t expected = inputs[first.input].shape[first.axis];
    const int64_t actual = inputs[second.input].shape[second.axis];
    if (actual == expected) continue;
    const GraphValue& value = graph_.values[graph_.inputs[first.input]];
    return InvalidArgument("the dimension \"", (*value.shape)[first.axis].symbol, "\" is ",
                           expected, " in ", DescribeInput(graph_, first.input), ", but ", actual,
                           " in ", DescribeInput(graph_, second.input));
  }
  return absl::OkStatus();
}

}  // namespace subjit
