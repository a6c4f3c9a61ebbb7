#include "runtime/session/explain.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "compiler/compile.h"
#include "passes/launch_node.h"
#include "runtime/report/explanation.h"
#include "runtime/report/fused_nodes.h"
#include "runtime/report/picture.h"
#include "runtime/report/summary.h"
#include "runtime/report/text.h"
#include "runtime/session/launch_listing.h"
#include "runtime/session/shape_inference.h"
#include "runtime/session/stated_types.h"
#include "runtime/session/unsupported.h"
#include "support/status.h"

namespace subjit {
namespace {

using Place = report::ExplainedNode::Place;

std::vector<std::string> NamesOf(const Graph& graph, std::span<const ValueId> ids) {
  std::vector<std::string> names;
  for (const ValueId id : ids) names.push_back(id == kNoValue ? "" : graph.values[id].name);
  return names;
}

int64_t WeightBytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const GraphValue& value : graph.values) bytes += value.data ? value.data->byte_size() : 0;
  return bytes;
}

// With no nodes yet.
report::Explanation Begin(const Graph& graph, std::span<const TensorView> inputs,
                          const Target& target, const ExplainOptions& detail) {
  report::Explanation explanation = {.arch = target.arch, .ops_by_name = detail.ops_by_name};
  for (const std::string& name : NamesOf(graph, graph.inputs)) explanation.inputs.insert(name);
  for (const std::string& name : NamesOf(graph, graph.outputs)) explanation.outputs.insert(name);
  for (const TensorView& input : inputs)
    explanation.input_bytes += ElementCount(input.shape) * SizeOf(input.dtype);
  return explanation;
}

std::string Finish(const report::Explanation& explanation, const std::string& listing,
                   const ExplainOptions& detail) {
  constexpr int kColumns = 80;
  if (detail.svg) return report::DrawSvg(explanation);
  return absl::StrCat(absl::StrJoin(report::Summarize(explanation, kColumns), "\n"), "\n\n",
                      listing);
}

class Explainer final : public ShapeInference {
 public:
  Explainer(const Graph& graph, std::span<const TensorView> inputs, Target target,
            const Options& options, const ExplainOptions& detail, const CallContext& context)
      : ShapeInference(context),
        target_(std::move(target)),
        detail_(detail),
        allows_unsupported_(options.allow_unsupported),
        stated_(graph, inputs),
        explanation_(Begin(graph, inputs, target_, detail)) {
    explanation_.weight_bytes = WeightBytes(graph);
  }

  std::string text() const { return Finish(explanation_, listing_, detail_); }

 private:
  report::ExplainedNode& AddNode(const Graph& graph, const GraphNode& node,
                                 std::span<const ValueId> inputs) {
    return explanation_.nodes.emplace_back(
        report::ExplainedNode{.name = report::NameOf(graph, node),
                              .op_type = node.op_type,
                              .inputs = NamesOf(graph, inputs),
                              .outputs = NamesOf(graph, node.outputs),
                              .depth = depth(),
                              .opens = std::exchange(opened_body_, "")});
  }

  absl::StatusOr<OutputTypes> OnLaunch(const Graph& graph, const Executor::Step& step,
                                       std::span<const TensorView> arguments) override {
    AddNode(graph, *step.node, step.inputs);
    LaunchListing listing(*step.op, detail_, explanation_, listing_);
    absl::StatusOr<OutputTypes> types = listing.Plan(arguments, target_, context());
    if (types.ok()) return types;
    // An op may support only some dtypes or attributes, and a stated type may be wrong.
    const bool is_unsupported = allows_unsupported_ && absl::IsUnimplemented(types.status());
    if (is_unsupported || (is_past_unsupported_ && RefusesSizes(types.status()))) {
      is_past_unsupported_ = true;
      listing.Skip(std::string(types.status().message()));
      return OutputTypes();
    }
    opened_body_ = explanation_.nodes.back().opens;  // It may yet come to OnSkippedLaunch.
    explanation_.nodes.pop_back();
    return types;
  }

  void OnSkippedLaunch(const Graph& graph, const Executor::Step& step,
                       const std::string& why) override {
    AddNode(graph, *step.node, step.inputs);
    LaunchListing(*step.op, detail_, explanation_, listing_)
        .Skip(why +
              (is_past_unsupported_ ? "; state shapes in the model's value_info to see more" : ""));
  }

  void OnHostNode(const Graph& graph, const GraphNode& node) override {
    const absl::Status support = CheckSupported(node);
    is_past_unsupported_ |= !support.ok();
    report::ExplainedNode& added = AddNode(graph, node, node.inputs);
    added.place = support.ok() ? Place::kHost : Place::kUnsupported;
    added.reason = support.ok() ? HostReason(node) : std::string(support.message());
    AppendIndented(listing_, 4 * depth(),
                   report::OneLine(absl::StrCat(support.ok() ? "On the host: " : "Unsupported: ",
                                                DescribeNode(graph, node), ": ", added.reason)));
  }

  void OnBody(const std::string& name) override {
    opened_body_ = name;
    AppendIndented(listing_, 4 * depth() + 2, name + ":");
  }

  InferredValue Assume(const GraphValue& value) const override {
    return is_past_unsupported_ ? stated_.Of(value) : std::nullopt;
  }

  const Target target_;
  const ExplainOptions detail_;
  const bool allows_unsupported_;
  const StatedTypes stated_;
  bool is_past_unsupported_ = false;
  std::string opened_body_;
  report::Explanation explanation_;
  std::string listing_;
};

}  // namespace

absl::StatusOr<std::string> ExplainNodes(const Executor& executor,
                                         std::span<const TensorView> inputs, const Options& options,
                                         const ExplainOptions& detail, const CallContext& context) {
  SUBJIT_ASSIGN_OR_RETURN(Target target, TargetOf(options));
  SUBJIT_RETURN_IF_ERROR(CheckPassName(target, detail.dump_after));
  Explainer explainer(executor.graph(), inputs, std::move(target), options, detail, context);
  SUBJIT_RETURN_IF_ERROR(explainer.Walk(executor, inputs));
  return explainer.text();
}

absl::StatusOr<std::string> ExplainLaunch(const LaunchOp& op, std::span<const TensorView> arguments,
                                          const ExplainOptions& detail) {
  SUBJIT_ASSIGN_OR_RETURN(const Target target, TargetOf(op.options()));
  SUBJIT_RETURN_IF_ERROR(CheckPassName(target, detail.dump_after));
  const Graph& body = op.body();
  report::Explanation explanation = Begin(body, arguments, target, detail);
  report::ExplainedNode& node = explanation.nodes.emplace_back(report::ExplainedNode{
      .name = "launch_" + op.key().ToHex().substr(0, 16), .outputs = NamesOf(body, body.outputs)});
  for (const int input : op.argument_inputs())
    node.inputs.push_back(body.values[body.inputs[input]].name);
  std::string listing;
  SUBJIT_RETURN_IF_ERROR(
      LaunchListing(op, detail, explanation, listing).Plan(arguments, target, {}).status());
  return Finish(explanation, listing, detail);
}

}  // namespace subjit
