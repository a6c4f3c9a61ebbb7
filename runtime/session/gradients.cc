#include "runtime/session/gradients.h"

#include <algorithm>
#include <vector>

#include "compiler/lower/lower.h"
#include "passes/gradient_bodies.h"
#include "runtime/communication/peers.h"
#include "runtime/session/input_checker.h"
#include "runtime/session/shape_inference.h"
#include "support/status.h"

namespace subjit {
namespace {

class Planner final : public ShapeInference {
 public:
  Planner(GradientGraphs& graphs, const CallContext& context)
      : ShapeInference(context, /*guesses=*/true), graphs_(graphs) {}

 private:
  absl::StatusOr<OutputTypes> OnLaunch(const Graph& graph, const Executor::Step& step,
                                       std::span<const TensorView> arguments) override {
    SUBJIT_ASSIGN_OR_RETURN(const Signature signature, step.op->SignatureOf(arguments, context()));
    SUBJIT_ASSIGN_OR_RETURN(const ir::Function function, Lower(step.op->body(), signature));
    OutputTypes types;
    for (const ir::Id id : function.outputs)
      types.push_back({function[id].type.dtype, ToShape(function[id].type.dims)});
    const auto node = static_cast<int>(step.node - graph.nodes.data());
    const std::vector<int> wrt = depth() == 0 ? graphs_.InputsThatVary(node) : std::vector<int>();
    if (wrt.empty()) return types;
    SUBJIT_ASSIGN_OR_RETURN(std::vector<Residual> residuals,
                            PlanResiduals(step.op->body(), wrt, signature));
    graphs_.SetResiduals(node, std::move(residuals));
    return types;
  }

  void OnSkippedLaunch(const Graph& /*graph*/, const Executor::Step& /*step*/,
                       const std::string& /*why*/) override {}

  GradientGraphs& graphs_;
};

absl::Status ChooseResiduals(GradientGraphs& graphs, const Options& options,
                             std::span<const TensorView> inputs, const CallContext& context) {
  const Graph& graph = graphs.partitioned();
  SUBJIT_RETURN_IF_ERROR(CheckInputs(graph, inputs));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (IsFloat(inputs[i].dtype) || std::ranges::count(graphs.variables(), graph.inputs[i]) == 0)
      continue;
    return InvalidArgument("wrt names \"", graph.values[graph.inputs[i]].name, "\", which is ",
                           Name(inputs[i].dtype));
  }
  SUBJIT_ASSIGN_OR_RETURN(const std::unique_ptr<const Executor> executor,
                          Executor::Create(graph, options));
  return Planner(graphs, context).Walk(*executor, inputs);
}

}  // namespace

absl::StatusOr<Gradients> Gradients::Plan(const Session& session, std::span<const std::string> wrt,
                                          std::span<const TensorView> inputs,
                                          const CallContext& context) {
  Options options = session.options();
  options.shard.clear();  // The graph is a share already, if it is to be one.
  absl::StatusOr<GradientGraphs> graphs =
      GradientGraphs::Create(session.source(), wrt, PartitionOptionsOf(options));
  const auto choose = [&](const CallContext& with) {
    return graphs.ok() ? ChooseResiduals(*graphs, options, inputs, with) : graphs.status();
  };
  if (!session.graph().share || options.communicator == nullptr) {
    SUBJIT_RETURN_IF_ERROR(choose(context));
    return Gradients(*std::move(graphs), options);
  }
  // The ranks must save the same values, so each plans for the true sizes of the whole.
  Peers peers(*options.communicator);
  CallContext as_rank = context;
  as_rank.peers = &peers;
  SUBJIT_RETURN_IF_ERROR(peers.Share(choose(as_rank)));
  return Gradients(*std::move(graphs), options);
}

absl::StatusOr<std::unique_ptr<Session>> Gradients::Forward() const {
  return Session::Create(graphs_.Forward(), options_);
}

absl::StatusOr<std::unique_ptr<Session>> Gradients::Backward(std::span<const int> outputs) const {
  SUBJIT_ASSIGN_OR_RETURN(Graph graph, graphs_.Backward(outputs));
  return Session::Create(std::move(graph), options_);
}

}  // namespace subjit
