#include "tests/differential/trial.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graph/onnx_export.h"
#include "graph/tensor_file.h"
#include "runtime/device/registry/transfer.h"
#include "support/digest.h"
#include "support/status.h"
#include "tests/differential/size_classes.h"
#include "tests/differential/steps.h"
#include "tests/support/tensors.h"

namespace subjit::differential {
namespace {

// How many times the error of running op by op a device may be off by.
constexpr double kSlack = 2;

// A value's layout stays the same while the graph around it shrinks.
uint32_t SeedFor(uint32_t seed, const std::string& name) {
  const Digest digest = Digest::Of(seed, name);
  return digest.bytes[0] | digest.bytes[1] << 8 | digest.bytes[2] << 16;
}

void Grow(Draft& draft, uint32_t seed) {
  if (seed % 16 == 3) {
    while (draft.results().empty())
      (seed % 32 == 3 ? AddProductWithPrologues : AddRowsAndColumns)(draft);
    return;
  }
  if (seed % 16 == 5) {
    while (draft.results().empty()) AddTrainingLayer(draft);
    return;
  }
  if (seed % 16 == 9) return AddQuantizedLayer(draft);
  if (seed % 16 == 7) return AddAttention(draft);
  if (seed % 16 == 6) {
    while (draft.results().empty()) AddDecodeStep(draft);
    return;
  }
  if (seed % 32 == 1) {
    while (draft.results().empty()) AddLoop(draft);
    return;
  }
  if (seed % 32 == 17 || seed % 32 == 18) {
    while (draft.results().empty()) (seed % 32 == 17 ? AddSortOrScan : AddDepthwiseLayers)(draft);
    return;
  }
  if (draft.focused()) {
    // These take little time each, and have the most thresholds.
    if (draft.OneIn(3)) return AddReductionOfAnInput(draft);
    for (const size_t results = draft.OneOf({1, 1, 1, 2, 3}); draft.results().size() < results;) {
      draft.OneOf({AddElementwise, AddView, AddView, AddIndexing, AddReduction, AddReduction,
                   AddProduct, AddProduct, AddProduct, AddWindow, AddWindow, AddWindow,
                   AddInvariant})(draft);
    }
    return;
  }
  const size_t results = draft.OneIn(80) ? 70 : draft.OneOf({1, 2, 3, 4, 5, 6, 8, 12, 20});
  while (draft.results().size() < results) {
    draft.OneOf({AddElementwise, AddElementwise, AddElementwise, AddElementwise, AddElementwise,
                 AddView, AddView, AddView, AddView, AddIndexing, AddReduction, AddReduction,
                 AddReduction, AddProduct, AddWindow, AddInvariant})(draft);
  }
}

// NaNs alone may differ in their bits.
std::string DifferenceInBits(const Tensor& got, const Tensor& want) {
  const bool same = got.dtype() == want.dtype() && got.shape() == want.shape() &&
                    std::equal(got.data(), got.data() + got.byte_size(), want.data());
  return same ? "" : Difference(got, want, 0, 0);
}

bool Computes(const Graph& graph, const std::string& name) {
  return std::ranges::count(graph.values, name, &GraphValue::name) > 0;
}

std::vector<TensorView> ViewsOf(const std::vector<OwnedTensor>& tensors) {
  std::vector<TensorView> views;
  for (const OwnedTensor& tensor : tensors) views.push_back(ViewOf(tensor));
  return views;
}

std::vector<ValueId> IdsOf(const std::vector<Value>& values) {
  std::vector<ValueId> ids;
  for (const Value& value : values) ids.push_back(value.id);
  return ids;
}

}  // namespace

Trial::Trial(uint32_t seed, double scale, Options options)
    : seed_(seed), options_(std::move(options)), draft_(seed, scale) {
  Grow(draft_, seed);
  // Most results that nothing reads are outputs, and so are a few of the others.
  for (const Value& result : std::views::reverse(draft_.results())) {
    const bool is_read = Computes(GraphOf(whole_), draft_.sketch().name(result.id));
    if (whole_.outputs.empty() || draft_.OneIn(6) == is_read) whole_.outputs.push_back(result);
  }
  const std::vector<GraphNode> nodes = GraphOf(whole_).nodes;
  for (int denied = draft_.OneOf({0, 0, 0, 0, 0, 0, 1, 2}); denied > 0; --denied) {
    options_.deny_ops.push_back(nodes[draft_.Below(nodes.size())].op_type);
  }
  options_.bake_shapes = draft_.OneIn(12);
}

absl::Status Trial::Check(Coverage& coverage) {
  if (const absl::Status status = EvaluateReference(); !status.ok()) {
    return Annotate(status, Listing() + "the reference");
  }
  SUBJIT_RETURN_IF_ERROR(CheckBounds());
  return CheckAndShrink(coverage);
}

// Candidates count round, so 1 to n are all of a kernel's n.
absl::Status Trial::CheckEveryCandidate(Coverage& coverage) {
  for (options_.candidate = 1;; ++options_.candidate) {
    const absl::StatusOr<int> forced = CountForcedKernels();
    if (!forced.ok()) return Annotate(forced.status(), Listing() + "planning");
    if (*forced == 0) return absl::OkStatus();
    coverage.configs += *forced;
    SUBJIT_RETURN_IF_ERROR(CheckAndShrink(coverage));
  }
}

// Those that have not yet been through all their candidates.
absl::StatusOr<int> Trial::CountForcedKernels() const {
  SUBJIT_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session,
                          Session::Create(GraphOf(whole_), options_));
  int forced = 0;
  for (int run = 0; run < draft_.runs(); ++run) {
    SUBJIT_ASSIGN_OR_RETURN(const std::vector<OwnedTensor> inputs,
                            Inputs(session->graph(), run, Guard::kAfter));
    SUBJIT_ASSIGN_OR_RETURN(const std::string dump,
                            session->Explain(ViewsOf(inputs), {.dump_after = "schedule"}));
    for (size_t at = 0; (at = dump.find("  candidate ", at)) != dump.npos; ++at) {
      forced += options_.candidate <= std::stoi(dump.substr(dump.find(" of ", at) + 4, 10));
    }
  }
  return forced;
}

absl::Status Trial::CheckAndShrink(Coverage& coverage) const {
  const absl::Status status = Check(whole_, coverage);
  if (status.ok()) return status;
  const Part least = Shrink();
  const absl::Status again = Check(least, coverage);
  return Annotate(again.ok() ? status : again, Listing(least) + "failed");
}

absl::Status Trial::Export(const std::string& folder) const {
  if (!draft_.specified()) return absl::OkStatus();
  const std::string stem = absl::StrCat(folder, "/", seed_, ".");
  Graph graph = GraphOf(whole_);
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    graph.values[graph.outputs[i]].dtype = whole_.outputs[i].dtype;
  }
  for (const ValueId id : graph.inputs) {
    const std::string& name = graph.values[id].name;
    SUBJIT_RETURN_IF_ERROR(WriteTensorFile(Input(name, 0), stem + name + ".npy"));
  }
  for (const Value& output : whole_.outputs) {
    const Sketch& sketch = draft_.sketch();
    const std::string& name = sketch.name(output.id);
    SUBJIT_RETURN_IF_ERROR(WriteTensorFile(Input(name, 0), stem + name + ".npy"));
    if (output.exact()) continue;
    SUBJIT_RETURN_IF_ERROR(
        WriteTensorFile(Input(sketch.name(output.bound), 0), stem + name + ".bound.npy"));
  }
  return SaveOnnx(graph, stem + "onnx");
}

Graph Trial::GraphOf(const Part& part) const {
  Sketch sketch = draft_.sketch();
  for (const Value& input : part.inputs) {
    sketch.MakeInput(input.id, input.dtype, Declared(input.dims));
  }
  Graph graph = sketch.Cut(IdsOf(part.outputs));
  for (GraphValue& value : graph.values) {
    if (!value.data) continue;
    value.data =
        Guarded(*value.data, SeedFor(seed_, value.name) % 3 == 0 ? Guard::kBefore : Guard::kAfter);
  }
  return graph;
}

std::string Trial::Listing(const Part& part) const {
  return absl::StrCat(
      "seed ", seed_, options_.shard.empty() ? "" : ", splitting ",
      absl::StrJoin(options_.shard, ",", absl::PairFormatter("=")),
      options_.bake_shapes ? ", with shapes baked" : "",
      options_.candidate > 0 ? absl::StrCat(", candidate ", options_.candidate) : "",
      options_.deny_ops.empty() ? "" : ", denying ", absl::StrJoin(options_.deny_ops, ","), "\n",
      differential::Listing(GraphOf(part)));
}

// With no cluster large enough, each node runs by itself, and so no rewrite across nodes is
// trusted.
absl::Status Trial::EvaluateReference() {
  std::vector<ValueId> wanted;
  for (const Value& result : draft_.results()) {
    for (const ValueId id : {result.id, result.wide, result.bound}) {
      if (id != kNoValue && std::ranges::count(wanted, id) == 0) wanted.push_back(id);
    }
  }
  const Options options = {.reference = true,
                           .threads = 1,
                           .disk_cache = false,
                           .min_cluster_size = std::numeric_limits<int>::max()};
  SUBJIT_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session,
                          Session::Create(draft_.sketch().Cut(wanted), options));
  const Graph& graph = session->graph();
  for (int run = 0; run < draft_.runs(); ++run) {
    std::vector<TensorView> inputs;
    for (const ValueId id : graph.inputs)
      inputs.push_back(ViewOf(Input(graph.values[id].name, run)));
    std::vector<OwnedTensor> outputs(wanted.size());
    SUBJIT_RETURN_IF_ERROR(session->Run(inputs, outputs));
    for (size_t i = 0; i < wanted.size(); ++i) {
      SUBJIT_ASSIGN_OR_RETURN(reference_[draft_.sketch().name(wanted[i])][run], ToHost(outputs[i]));
    }
  }
  return absl::OkStatus();
}

// If the reference breaks a bound, the fault is the test's.
absl::Status Trial::CheckBounds() const {
  Coverage unused;
  for (const Value& result : draft_.results()) {
    for (int run = 0; run < draft_.runs() && !result.exact(); ++run) {
      const absl::Status status =
          Compare(result, run, Input(draft_.sketch().name(result.id), run), unused);
      if (!status.ok()) return Annotate(status, Listing({.outputs = {result}}) + "the reference");
    }
  }
  return absl::OkStatus();
}

const Tensor& Trial::Input(const std::string& name, int run) const {
  return reference_.contains(name) ? reference_.at(name)[run] : draft_.input(name, run);
}

absl::StatusOr<std::vector<OwnedTensor>> Trial::Inputs(const Graph& graph, int run,
                                                       Guard guard) const {
  std::vector<OwnedTensor> inputs(graph.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = graph.values[graph.inputs[i]].name;
    SUBJIT_ASSIGN_OR_RETURN(
        inputs[i], InAnyLayout(Input(name, run), options_.device, SeedFor(seed_, name), guard));
  }
  return inputs;
}

absl::StatusOr<std::vector<Tensor>> Trial::Run(const Session& session, int run, Guard guard) const {
  const Graph& graph = session.graph();
  SUBJIT_ASSIGN_OR_RETURN(const std::vector<OwnedTensor> inputs, Inputs(graph, run, guard));
  Host host(seed_, guard);
  std::vector<OwnedTensor> outputs(graph.outputs.size());
  SUBJIT_RETURN_IF_ERROR(session.Run(ViewsOf(inputs), outputs, host.context()));
  std::vector<Tensor> results;
  for (const OwnedTensor& output : outputs) {
    SUBJIT_ASSIGN_OR_RETURN(results.emplace_back(), ToHost(output));
  }
  return results;
}

absl::Status Trial::Compare(const Value& value, int run, const Tensor& got,
                            Coverage& coverage) const {
  const auto reference = [&](ValueId id) { return reference_.at(draft_.sketch().name(id))[run]; };
  const Tensor want = reference(value.id);
  if (value.exact() || got.dtype() != want.dtype() || got.shape() != want.shape()) {
    coverage.compared += want.size();
    const std::string difference = DifferenceInBits(got, want);
    return difference.empty() ? absl::OkStatus() : absl::UnknownError(difference);
  }
  const Tensor wide = reference(value.wide);
  const Tensor bound = reference(value.bound);
  for (int64_t i = 0, size = got.size(); i < size; ++i) {
    const double ideal = wide.GetDouble(i);
    const double allowed = kSlack * bound.GetDouble(i);
    const double actual = got.GetDouble(i);
    const bool must_be_nan = std::isnan(ideal) && std::isnan(want.GetDouble(i));
    if (!must_be_nan && !(std::isfinite(allowed) && std::isfinite(ideal))) {
      ++coverage.skipped;
    } else if (must_be_nan ? std::isnan(actual) : std::fabs(actual - ideal) <= allowed) {
      ++coverage.compared;
    } else {
      return absl::UnknownError(absl::StrFormat("element %d of %s is %.17g, want %.17g within %.3g",
                                                i, FormatType(got.dtype(), got.shape()), actual,
                                                ideal, allowed));
    }
  }
  return absl::OkStatus();
}

absl::Status Trial::CompareAll(const Part& part, int run, const std::vector<Tensor>& results,
                               Coverage& coverage) const {
  for (size_t i = 0; i < results.size(); ++i) {
    const Value& output = part.outputs[i];
    SUBJIT_RETURN_IF_ERROR(
        Annotate(Compare(output, run, results[i], coverage),
                 absl::StrCat(draft_.sketch().name(output.id), " in run ", run)));
  }
  return absl::OkStatus();
}

// After the first shape has run. A session that may not compile takes its programs for any sizes
// that they claim to be right for, however far those are from the first.
absl::Status Trial::CheckOtherSizes(const Part& part, const Graph& partitioned,
                                    Coverage& coverage) const {
  if (options_.bake_shapes || options_.candidate > 0 || draft_.runs() == 1) return absl::OkStatus();
  Options options = options_;
  options.compile_mode = CompileMode::kNever;
  SUBJIT_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session,
                          Session::Create(GraphOf(part), options));
  for (int run = 1; run < draft_.runs(); ++run) {
    const absl::StatusOr<std::vector<Tensor>> results = Run(*session, run, Guard::kAfter);
    if (absl::IsFailedPrecondition(results.status())) continue;
    SUBJIT_RETURN_IF_ERROR(
        Annotate(results.ok() ? CompareAll(part, run, *results, coverage) : results.status(),
                 "with the programs of run 0"));
    ++coverage.resized;
  }
  SUBJIT_ASSIGN_OR_RETURN(
      const int classes,
      CheckSizeClasses(
          partitioned, [&](const std::string& name) -> const Tensor& { return Input(name, 0); },
          seed_));
  coverage.classes += classes;
  return absl::OkStatus();
}

// The first shape comes again last, against the other guard pages, and must give the same bits.
absl::Status Trial::Check(const Part& part, Coverage& coverage) const {
  SUBJIT_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session,
                          Session::Create(GraphOf(part), options_));
  std::vector<Tensor> first;
  for (int run = 0; run < draft_.runs(); ++run) {
    SUBJIT_ASSIGN_OR_RETURN(std::vector<Tensor> results, Run(*session, run, Guard::kAfter));
    SUBJIT_RETURN_IF_ERROR(CompareAll(part, run, results, coverage));
    if (run > 0) continue;
    first = std::move(results);
    SUBJIT_RETURN_IF_ERROR(CheckOtherSizes(part, session->graph(), coverage));
  }
  SUBJIT_ASSIGN_OR_RETURN(const std::vector<Tensor> again, Run(*session, 0, Guard::kBefore));
  for (size_t i = 0; i < again.size(); ++i) {
    if (const std::string change = DifferenceInBits(again[i], first[i]); !change.empty()) {
      return absl::UnknownError(absl::StrCat(draft_.sketch().name(part.outputs[i].id),
                                             " differs when run 0 is repeated: ", change));
    }
  }
  return absl::OkStatus();
}

// A result may stand as an input, since the reference's value for it is within its bound.
Trial::Part Trial::Shrink() const {
  Part least = whole_;
  const auto try_part = [&](const Part& part) {
    Coverage unused;
    const bool fails = !Check(part, unused).ok();
    if (fails) least = part;
    return fails;
  };
  for (const Value& result : draft_.results()) {
    if (try_part({.outputs = {result}})) break;
  }
  for (size_t i = least.outputs.size(); i-- > 0 && least.outputs.size() > 1;) {
    Part part = least;
    part.outputs.erase(part.outputs.begin() + static_cast<ptrdiff_t>(i));
    try_part(part);
  }
  for (const Value& result : std::views::reverse(draft_.results())) {
    if (std::ranges::count(least.outputs, result.id, &Value::id) > 0) continue;
    if (!Computes(GraphOf(least), draft_.sketch().name(result.id))) continue;
    Part part = least;
    part.inputs.push_back(result);
    try_part(part);
  }
  return least;
}

}  // namespace subjit::differential
