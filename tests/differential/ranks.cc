#include "tests/differential/ranks.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "compiler/lower/lower.h"
#include "runtime/device/registry/transfer.h"
#include "support/status.h"
#include "tests/differential/trial.h"

namespace subjit::differential {
namespace {

// By NumPy's rule, and not by the library's code for it.
OwnedTensor ViewOfPart(const Tensor& whole, const Session& session, ValueId value) {
  OwnedTensor view = ToOwned(whole);
  const std::optional<int> axis = session.graph().values[value].split_axis;
  const std::optional<RankShare>& share = session.graph().share;
  if (!axis || !share) return view;
  view.strides = DenseStrides(whole.shape());
  const int64_t extent = view.shape[*axis];
  int64_t first = 0;
  for (int rank = 0; rank <= share->rank; ++rank) {
    first += rank > 0 ? view.shape[*axis] : 0;
    view.shape[*axis] = extent / share->ranks + (rank < extent % share->ranks);
  }
  view.data = {view.data, view.data.get() + first * view.strides[*axis] * SizeOf(view.dtype)};
  return view;
}

}  // namespace

decltype(Options::shard) AnyShardRules(Draft& draft, const Graph& graph,
                                       const std::map<std::string, int>& outputs) {
  std::map<std::string, int> ranks;
  const std::vector<bool> needed = ValuesNeededAtCompileTime(graph);
  for (size_t id = 0; id < graph.values.size(); ++id) {
    const GraphValue& value = graph.values[id];
    if (value.shape && !value.shape->empty() && !needed[id])
      ranks[value.name] = std::ssize(*value.shape);
  }
  decltype(Options::shard) rules;
  const int rarity = draft.OneOf({1, 2, 2, 4});
  while (rules.empty() && !ranks.empty()) {
    for (const auto& [name, rank] : ranks) {
      if (draft.OneIn(rarity)) rules.emplace_back(name, draft.Below(rank));
    }
  }
  for (const auto& [name, rank] : outputs) {
    if (rank > 0 && draft.OneIn(3)) rules.emplace_back(name, draft.Below(rank));
  }
  return rules;
}

Tensor PartOf(const Tensor& whole, const Session& session, ValueId value) {
  return *CopyToHost(ViewOf(ViewOfPart(whole, session, value)));
}

absl::StatusOr<Tensor> WithPart(const Tensor& whole, const Tensor& part, const Session& session,
                                ValueId value) {
  SUBJIT_ASSIGN_OR_RETURN(const Tensor joined, CopyToHost(ViewOf(whole)));
  const OwnedTensor place = ViewOfPart(joined, session, value);
  if (place.shape != part.shape() || place.dtype != part.dtype()) {
    return absl::UnknownError(absl::StrCat("a part is ", FormatType(part.dtype(), part.shape()),
                                           ", want ", FormatType(place.dtype, place.shape)));
  }
  SUBJIT_RETURN_IF_ERROR(CopyTensor(ViewOf(part), ViewOf(place)));
  return joined;
}

void CountCollectives(const Session& session, std::span<const TensorView> inputs,
                      std::map<std::string, int64_t>& counts) {
  // For an axis that is split unevenly, Explain takes other sizes, which the graph may refuse.
  const std::string text = session.Explain(inputs).value_or("");
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    for (const char* kind :
         {"all-reduce", "all-gather", "reduce-scatter", "all-to-all", "wait for"})
      counts[kind] += absl::StartsWith(line, absl::StrCat("  ", kind));
  }
}

// It does not shrink a failure, which the other ranks may not have.
absl::Status Trial::CheckOnRanks(Coverage& coverage) {
  SUBJIT_RETURN_IF_ERROR(EvaluateReference());
  std::map<std::string, int> outputs;
  for (const Value& output : whole_.outputs)
    outputs[draft_.sketch().name(output.id)] = output.rank();
  options_.shard = AnyShardRules(draft_, GraphOf(whole_), outputs);
  SUBJIT_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session,
                          Session::Create(GraphOf(whole_), options_));
  const Graph& graph = session->graph();
  absl::Status status;
  for (int run = 0; run < draft_.runs(); ++run) {
    std::vector<OwnedTensor> parts;
    std::vector<TensorView> views;
    for (const ValueId id : graph.inputs) {
      const Tensor part = PartOf(Input(graph.values[id].name, run), *session, id);
      SUBJIT_ASSIGN_OR_RETURN(parts.emplace_back(),
                              InAnyLayout(part, options_.device, seed_ + id, Guard::kAfter));
    }
    for (const OwnedTensor& part : parts) views.push_back(ViewOf(part));
    Host host(seed_, Guard::kAfter);
    std::vector<OwnedTensor> results(graph.outputs.size());
    SUBJIT_RETURN_IF_ERROR(session->Run(views, results, host.context()));
    if (run == 0) CountCollectives(*session, views, coverage.collectives);
    for (size_t i = 0; i < results.size(); ++i) {
      const std::string& name = graph.values[graph.outputs[i]].name;
      const absl::StatusOr<Tensor> got =
          WithPart(Input(name, run), *ToHost(results[i]), *session, graph.outputs[i]);
      status.Update(
          Annotate(got.ok() ? Compare(whole_.outputs[i], run, *got, coverage) : got.status(),
                   absl::StrCat(name, " in run ", run)));
    }
  }
  return status;
}

}  // namespace subjit::differential
