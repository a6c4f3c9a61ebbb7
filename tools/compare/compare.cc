#include "tools/compare/compare.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "tools/commands.h"
#include "tools/compare/cases.h"
#include "tools/compare/engine.h"
#include "tools/compare/first_difference.h"
#include "tools/compare/report.h"
#include "tools/console.h"
#include "tools/inputs.h"
#include "tools/scratch_folder.h"
#include "tools/tensors.h"
#include "tools/verify.h"

namespace subjit::tools {
namespace {

void CheckDType(const std::string& role, const Value& value, DLDataType dtype) {
  if (dtype.bits == 0 || NumPyHas(dtype)) return;
  const std::string type =
      SameDType(dtype, kObject) ? "a sequence or an optional" : DTypeName(dtype);
  throw std::runtime_error(role + " " + Quote(value.name) + " is " + type +
                           ", but compare takes only tensors of NumPy's own dtypes");
}

Json DescribeInputs(GraphView model, std::span<const DLTensor> inputs) {
  Json described = Json::array();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::span<const int64_t> shape(inputs[i].shape, inputs[i].ndim);
    described.push_back({{"name", model.value(model.inputs()[i]).name},
                         {"type", FormatType(inputs[i].dtype, shape)}});
  }
  return described;
}

void RefuseUnlessBothRan(const EngineRun& ours, const EngineRun& theirs) {
  if (ours.error.empty() && theirs.error.empty()) return;
  if (theirs.error.empty())
    throw std::runtime_error("ONNX Runtime runs the model, but subjit does not: " + ours.error);
  if (ours.error.empty())
    throw std::runtime_error("subjit runs the model, but ONNX Runtime does not: " + theirs.error);
  Report("error", "subjit: " + ours.error);
  Report("error", "ONNX Runtime: " + theirs.error);
  throw std::runtime_error(
      "neither engine runs the model; if it needs other shapes or values, pass --shape or --input");
}

// An engine's figures, with its times at new shapes summed up.
Json Summarize(Json figures) {
  std::vector<double> times;
  for (const Json& shape : figures.at("new_shapes")) {
    if (shape.contains("us")) times.push_back(shape.at("us"));
  }
  figures.erase("new_shapes");
  if (times.empty()) {
    figures.erase("peak_with_new_shapes_bytes");
    return figures;
  }
  std::ranges::sort(times);
  figures["new_shape_median_us"] = times[times.size() / 2];
  figures["new_shape_max_us"] = times.back();
  return figures;
}

class Comparison {
 public:
  Comparison(const Request& request, Graph model, const InputFiles& files,
             const std::string& folder)
      : request_(request),
        model_(std::move(model)),
        precision_(PrecisionOf(model_)),
        engines_(request, model_, folder) {
    for (const ValueId id : model_.outputs()) {
      CheckDType("output", model_.value(id), model_.value(id).dtype);
      outputs_.push_back(model_.value(id).name);
    }
    const FirstCase first = MakeFirstCase(request.inputs, files, model_);
    const std::vector<DLTensor>& inputs = first.inputs.views;
    AddCase(inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      CheckDType("input", model_.value(model_.inputs()[i]), inputs[i].dtype);
      inputs_[0][i]["source"] = first.sources[i];
    }
    for (int step = 1; step <= request.new_shapes; ++step) {
      const std::vector<Tensor> resized = MakeNewCase(model_, inputs, step, request.new_shapes);
      if (!resized.empty()) AddCase(std::vector<DLTensor>(resized.begin(), resized.end()));
    }
  }

  // The report, whose keys docs/cli.md lists.
  Json Run() && {
    ShowProgress("measuring ONNX Runtime");
    const EngineRun theirs = engines_.Run({"onnxruntime", outputs_, cases_, /*repeats=*/true});
    DropRefusedCases(theirs);
    ShowProgress("measuring subjit");
    const EngineRun ours = engines_.Run({"subjit", outputs_, cases_, /*repeats=*/true});
    RefuseUnlessBothRan(ours, theirs);
    const EngineRun cached = engines_.Run({"subjit", outputs_, {0}});
    RefuseUnlessBothRan(cached, theirs);

    Check("first", 0, ours, "first", theirs);
    Check("repeated", 0, ours, "last", theirs);
    Check("cached", 0, cached, "first", theirs);
    for (const Json& shape : ours.figures.at("new_shapes")) {
      const int number = shape.at("case");
      if (shape.contains("error")) {
        checks_.push_back({{"run", "new shape"},
                           {"inputs", inputs_[number]},
                           {"matches", false},
                           {"error", shape.at("error")},
                           {"outputs", Json::array()}});
      } else {
        Check("new shape", number, ours, std::to_string(number), theirs);
      }
    }

    const auto matches = [](const Json& check) { return check.at("matches").get<bool>(); };
    Json report = {{"model", request_.models.front()},
                   {"matches", std::all_of(checks_.begin(), checks_.end(), matches)},
                   {"first_difference", FirstDifference()},
                   {"threads", engines_.threads()},
                   {"subjit", Summarize(ours.figures)},
                   {"onnxruntime", Summarize(theirs.figures)},
                   {"checks", checks_}};
    report["subjit"]["cached_first_result_ms"] = cached.figures.at("first_result_ms");
    return report;
  }

 private:
  void AddCase(std::span<const DLTensor> inputs) {
    cases_.push_back(engines_.AddCase(inputs));
    inputs_.push_back(DescribeInputs(model_, inputs));
  }

  // A model need not take every size of a dynamic axis.
  void DropRefusedCases(const EngineRun& theirs) {
    if (!theirs.error.empty()) return cases_.resize(1);
    const size_t before = cases_.size();
    std::string reason;
    for (const Json& shape : theirs.figures.at("new_shapes")) {
      if (!shape.contains("error")) continue;
      std::erase(cases_, shape.at("case").get<int>());
      reason = shape.at("error");
    }
    if (cases_.size() == before) return;
    Note("ONNX Runtime refuses " + Count(static_cast<double>(before - cases_.size()), "new shape") +
         ", which subjit is not given either: " + reason);
  }

  void Check(const std::string& run, int case_number, const EngineRun& ours,
             const std::string& label, const EngineRun& theirs) {
    Json outputs = Json::array();
    std::vector<size_t> wrong;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const std::optional<Tensor> got = ours.Output(label, i);
      const std::optional<Tensor> want = theirs.Output(label, i);
      if (!got || !want) {
        throw std::runtime_error("output " + Quote(outputs_[i]) +
                                 " is no tensor of one of NumPy's own dtypes");
      }
      const Verdict verdict = Compare(*got, *want, request_.tolerance, precision_, "ONNX Runtime");
      if (!verdict.matches) wrong.push_back(i);
      outputs.push_back({{"name", outputs_[i]},
                         {"type", FormatType(*got)},
                         {"matches", verdict.matches},
                         {"error", verdict.error ? Json(*verdict.error) : Json()},
                         {"tolerance", verdict.tolerance},
                         {"not_finite", verdict.not_finite},
                         {"detail", verdict.detail}});
    }
    checks_.push_back({{"run", run},
                       {"inputs", inputs_[case_number]},
                       {"matches", wrong.empty()},
                       {"outputs", outputs}});
    if (!wrong_.empty()) return;
    wrong_ = wrong;
    wrong_case_ = case_number;
  }

  Json FirstDifference() {
    if (wrong_.empty()) return nullptr;
    ShowProgress("looking for the first node that differs");
    try {
      const std::optional<NodeDifference> found =
          FindFirstDifference(model_, wrong_, wrong_case_, request_.tolerance, engines_);
      if (!found) return {{"error", "the results match when new sessions run these inputs once"}};
      return {{"node", found->name},
              {"op", found->op},
              {"output", found->output},
              {"fused", found->is_fused},
              {"detail", found->detail}};
    } catch (const std::runtime_error& error) {
      return {{"error", std::string("the search failed: ") + error.what()}};
    }
  }

  const Request& request_;
  Graph model_;
  Precision precision_;
  Engines engines_;
  std::vector<std::string> outputs_;
  std::vector<int> cases_;    // Those to run.
  std::vector<Json> inputs_;  // By case.
  std::vector<Json> checks_;

  // The outputs that differ in the first check that has any.
  std::vector<size_t> wrong_;
  int wrong_case_ = 0;
};

}  // namespace

void CompareEngines(const Request& request) {
  if (!Setting(request, "shard", "SUBJIT_SHARD").empty() ||
      !Setting(request, "ranks", "SUBJIT_RANKS").empty()) {
    throw std::runtime_error(
        "compare runs a whole model in one process; leave out --shard and --ranks");
  }
  const ScratchFolder scratch;
  ShowProgress("loading " + Quote(request.models.front()));
  Graph model = Graph::Load(request.models.front(), MakeOptions(request));
  const InputFiles files = PrepareInputs(request.inputs, std::span(&model, 1));
  CheckNames(request.inputs, files, std::span(&model, 1));

  const Json report = Comparison(request, std::move(model), files, scratch.path()).Run();
  request.prints_json ? PrintVerbatim(DumpJson(report)) : Print(FormatReport(report));
  FlushOutput();
  if (!report.at("matches").get<bool>()) throw std::runtime_error("subjit and ONNX Runtime differ");
}

}  // namespace subjit::tools
