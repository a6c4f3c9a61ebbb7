#include "tools/compare/first_difference.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <numeric>
#include <set>
#include <stdexcept>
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

// Runs both engines on one case, with more values as outputs.
struct Probe {
  // The verdict on each of `values` that differs.
  std::map<ValueId, Verdict> Differences(const std::set<ValueId>& values) const {
    Graph exposed = model.Override({});
    for (const ValueId id : values) {
      if (std::ranges::count(model.outputs(), id) == 0) exposed.AddOutput(id);
    }
    const std::vector<Tensor> inputs = engines.LoadCase(case_number);
    const std::vector<Tensor> ours = Session(exposed, engines.options())
                                         .Run(std::vector<DLTensor>(inputs.begin(), inputs.end()));

    EngineJob job = {.engine = "onnxruntime", .cases = {case_number}, .exposes = true};
    std::vector<size_t> asked;  // Positions in `ours`.
    for (size_t i = 0; i < ours.size(); ++i) {
      if (!values.contains(exposed.outputs()[i]) || !NumPyHas(ours[i].dtype())) continue;
      asked.push_back(i);
      job.outputs.push_back(exposed.value(exposed.outputs()[i]).name);
    }
    const EngineRun run = engines.Run(job);
    if (!run.error.empty()) throw std::runtime_error("ONNX Runtime: " + run.error);

    const Precision precision = PrecisionOf(model);
    std::map<ValueId, Verdict> differences;
    for (size_t k = 0; k < asked.size(); ++k) {
      const std::optional<Tensor> theirs = run.Output("first", k);
      if (!theirs) continue;  // It is inside a function, which only subjit inlines by that name.
      const Verdict verdict = CompareValues(ours[asked[k]], *theirs, tolerance, precision);
      if (!verdict.matches) differences[exposed.outputs()[asked[k]]] = verdict;
    }
    std::filesystem::remove_all(run.folder);
    return differences;
  }

  GraphView model;
  int case_number;
  std::optional<double> tolerance;
  Engines& engines;
};

}  // namespace

std::optional<NodeDifference> FindFirstDifference(GraphView model, std::span<const size_t> wrong,
                                                  int case_number, std::optional<double> tolerance,
                                                  Engines& engines) {
  const std::vector<Suspect> suspects = SuspectsOf(model, wrong);
  const auto differences_with_first = [&](size_t count) {
    std::set<ValueId> values;
    for (const size_t position : wrong) values.insert(model.outputs()[position]);
    for (size_t i = 0; i < count; ++i) values.insert(suspects[i].value);
    return Probe{model, case_number, tolerance, engines}.Differences(values);
  };
  const auto describe = [&](const Suspect& suspect, const std::string& detail, bool is_fused) {
    const Node node = model.node(suspect.node);
    return NodeDifference{node.name, node.op_type, model.value(suspect.value).name, detail,
                          is_fused};
  };

  const std::map<ValueId, Verdict> differences = differences_with_first(suspects.size());
  for (const Suspect& suspect : suspects) {
    if (differences.contains(suspect.value))
      return describe(suspect, differences.at(suspect.value).detail, /*is_fused=*/false);
  }

  // An output is not fused away, so bisect for the one that makes the difference disappear.
  if (suspects.empty() || differences_with_first(0).empty()) return std::nullopt;
  size_t differs = 0;
  size_t matches = suspects.size();
  while (matches - differs > 1) {
    const size_t middle = std::midpoint(differs, matches);
    (differences_with_first(middle).empty() ? matches : differs) = middle;
  }
  return describe(suspects[differs],
                  "the results match once this and earlier values are outputs too, so the "
                  "difference comes from how an engine fuses the node with later ones",
                  /*is_fused=*/true);
}

}  // namespace subjit::tools
