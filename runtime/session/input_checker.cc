#include "runtime/session/input_checker.h"

#include "runtime/launch/signatures.h"
#include "runtime/session/host/kernel.h"
#include "runtime/tensor/sequence.h"
#include "support/status.h"

namespace subjit {
namespace {

absl::Status CheckContainer(const Graph& graph, int input, const TensorView& view) {
  const GraphValue& declared = graph.values[graph.inputs[input]];
  SUBJIT_RETURN_IF_ERROR(host::CheckHolds(view, declared, DescribeInput(graph, input)));
  if (view.holds == Holds::kElements) return CheckDeclared(graph, input, view);
  if (view.holds == Holds::kNothing) return absl::OkStatus();
  for (const auto& element : ElementsOf(view))
    SUBJIT_RETURN_IF_ERROR(CheckDeclared(graph, input, ViewOf(*element)));
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckInputs(const Graph& graph, std::span<const TensorView> inputs) {
  if (inputs.size() != graph.inputs.size()) {
    return InvalidArgument("got ", inputs.size(), " inputs, but the graph takes ",
                           graph.inputs.size());
  }
  for (int input = 0; input < std::ssize(inputs); ++input) {
    const auto check =
        graph.values[graph.inputs[input]].is_container() ? CheckContainer : CheckDeclared;
    SUBJIT_RETURN_IF_ERROR(check(graph, input, inputs[input]));
  }
  return absl::OkStatus();
}

}  // namespace subjit
