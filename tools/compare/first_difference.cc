#include "tools/compare/first_difference.h"

#include <algorithm>
#include <set>
#include <stdexcept>
#include <utility>
#include <vector>

#include "tools/tensors.h"
#include "tools/verify.h"

namespace subjit::tools {
namespace {

struct Suspect {
  NodeId node;
  ValueId value;
};

// The computed values that these outputs depend on, and the outputs, in the order of their nodes.
std::vector<Suspect> SuspectsOf(GraphView model, std::span<const size_t> outputs) {
  std::set<ValueId> needed;
  for (const size_t position : outputs) needed.insert(model.outputs()[position]);
  std::vector<Suspect> suspects;
  for (NodeId id = model.node_count(); id-- > 0;) {
    const Node node = model.node(id);
    const size_t earlier = suspects.size();
    for (size_t i = node.outputs.size(); i-- > 0;) {
      if (needed.contains(node.outputs[i])) suspects.push_back({id, node.outputs[i]});
    }
    if (suspects.size() > earlier) needed.insert(node.inputs.begin(), node.inputs.end());
    needed.erase(SUBJIT_NO_VALUE);
  }
  std::ranges::reverse(suspects);
  return suspects;
}

// A sum of quantized values is no more exact than they are.
Verdict CompareValues(const Tensor& ours, const Tensor& theirs, std::optional<double> tolerance,
                      Precision precision) {
  const auto is_sum = [](const Tensor& t) { return SameDType(t.dtype(), DTypeOf<int32_t>()); };
  if (precision == Precision::kQuantized && is_sum(ours) && is_sum(theirs)) {
    return CompareValues(Cast(ours, DTypeOf<double>()), Cast(theirs, DTypeOf<double>()), tolerance,
                         precision);
  }
  return Compare(ours, theirs, tolerance, precision, "ONNX Runtime");
}

}  // namespace

std::optional<NodeDifference> FindFirstDifference(Graph model, std::span<const size_t> wrong,
                                                  int case_number, std::optional<double> tolerance,
                                                  Engines& engines) {
  const Precision precision = PrecisionOf(model);
  const std::vector<Suspect> suspects = SuspectsOf(model, wrong);
  std::vector<size_t> positions;  // Of the suspects, among the outputs.
  for (const Suspect& suspect : suspects) {
    const std::span<const ValueId> outputs = model.outputs();
    positions.push_back(std::ranges::find(outputs, suspect.value) - outputs.begin());
    if (positions.back() == outputs.size()) model.AddOutput(suspect.value);
  }
  const std::vector<Tensor> inputs = engines.LoadCase(case_number);
  const std::vector<Tensor> ours =
      Session(model, engines.options()).Run(std::vector<DLTensor>(inputs.begin(), inputs.end()));

  EngineJob job = {.engine = "onnxruntime", .cases = {case_number}, .exposes = true};
  std::vector<size_t> asked;  // Positions in `suspects`.
  for (size_t i = 0; i < suspects.size(); ++i) {
    if (!NumPyHas(ours[positions[i]].dtype())) continue;
    asked.push_back(i);
    job.outputs.push_back(model.value(suspects[i].value).name);
  }
  const EngineRun run = engines.Run(job);
  if (!run.error.empty()) throw std::runtime_error("ONNX Runtime: " + run.error);

  for (size_t k = 0; k < asked.size(); ++k) {
    const std::optional<Tensor> theirs = run.Output("first", k);
    if (!theirs) continue;  // It is inside a function, which only subjit inlines by that name.
    Verdict verdict = CompareValues(ours[positions[asked[k]]], *theirs, tolerance, precision);
    if (verdict.matches) continue;
    const Node node = model.node(suspects[asked[k]].node);
    return NodeDifference{node.name, node.op_type, job.outputs[k], std::move(verdict.detail)};
  }
  return std::nullopt;
}

}  // namespace subjit::tools
