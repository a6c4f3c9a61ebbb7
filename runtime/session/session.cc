#include "runtime/session/session.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>

#include "runtime/device/cpu/memory_pool.h"
#include "runtime/device/registry/devices.h"
#include "runtime/launch/destinations.h"
#include "runtime/session/executor.h"
#include "runtime/session/handover.h"
#include "runtime/session/input_checker.h"
#include "runtime/session/ranks.h"
#include "runtime/session/unsupported.h"
#include "support/status.h"

namespace subjit {
namespace {

void CountNodes(const Executor& executor, NodeCounts& counts) {
  for (const Executor::Step& step : executor.steps()) {
    ++(IsLaunch(*step.node) ? counts.launch_ops : counts.host_ops);
    for (const auto& [name, body] : step.bodies) CountNodes(*body, counts);
  }
}

// The graph's only step, if that is a launch from all of its inputs to all of its outputs.
struct SoleLaunch {
  const LaunchOp* op = nullptr;
  std::vector<int> arguments;  // Positions among the graph's inputs.
  std::vector<int> argument_of_input;
  bool checks_inputs = true;  // As the graph would, though only when their types are new.
};

bool AreDeclaredAlike(const GraphValue& a, const GraphValue& b) {
  if (a.name.empty() || a.name != b.name || a.dtype != b.dtype) return false;
  if (!a.shape || !b.shape) return !a.shape && !b.shape;
  return std::ranges::equal(*a.shape, *b.shape, [](const DeclaredDim& x, const DeclaredDim& y) {
    return x.size == y.size && x.symbol == y.symbol;
  });
}

SoleLaunch FindSoleLaunch(const Executor& executor) {
  const Graph& graph = executor.graph();
  if (executor.steps().size() != 1 || std::ranges::any_of(graph.values, &GraphValue::is_container))
    return {};
  const Executor::Step& step = executor.steps().front();
  if (!IsLaunch(*step.node) || step.outputs != graph.outputs) return {};

  std::vector<int> positions(graph.values.size(), -1);
  for (int i = 0; i < std::ssize(graph.inputs); ++i) positions[graph.inputs[i]] = i;
  SoleLaunch sole{.op = step.op.get(), .argument_of_input = std::vector<int>(graph.inputs.size())};
  for (const ValueId id : step.inputs) {
    const int position = std::exchange(positions[id], -1);
    if (position < 0) return {};
    const Graph& body = sole.op->body();
    const int input = sole.op->argument_inputs()[sole.arguments.size()];
    sole.checks_inputs &= AreDeclaredAlike(graph.values[id], body.values[body.inputs[input]]);
    sole.argument_of_input[position] = static_cast<int>(sole.arguments.size());
    sole.arguments.push_back(position);
  }
  return sole.arguments.size() == graph.inputs.size() ? sole : SoleLaunch{};
}

// As with a launch, a run that fails leaves no work on the host's memory.
void FinishQueuedSteps(DeviceId id, void* stream) {
  const absl::StatusOr<Device*> device = OpenDevice(id);
  if (device.ok() && !IsCapturing(id, stream)) (*device)->Drain({.stream = stream}).IgnoreError();
}

}  // namespace

PartitionOptions PartitionOptionsOf(const Options& options) {
  return {options.deny_ops, options.allow_ops, options.min_cluster_size};
}

struct Session::Impl {
  Impl(Graph source, Graph partitioned, Options options)
      : source(std::move(source)), graph(std::move(partitioned)), options(std::move(options)) {}

  // The ranks wait for each other, so such a run is never queued.
  absl::Status RunAsRank(const Claimant& own, std::span<const TensorView> inputs,
                         std::span<OwnedTensor> outputs, CallContext context) const {
    if (options.communicator == nullptr) {
      return absl::FailedPreconditionError(
          "the option ranks only plans; to run, leave it unset and start the ranks with mpiexec");
    }
    Peers peers(*options.communicator);
    const bool is_captured = IsCapturing(DeviceOf(context), context.stream);
    SUBJIT_RETURN_IF_ERROR(
        peers
            .Agree(own.ClaimsOf(inputs), 0,
                   is_captured ? CannotCapture("the ranks must agree") : CheckInputs(graph, inputs))
            .status());
    context.peers = &peers;
    context.completion = Completion::kBeforeReturn;
    return peers.Share(Run(inputs, outputs, context));
  }

  absl::Status Run(std::span<const TensorView> inputs, std::span<OwnedTensor> outputs,
                   const CallContext& context) const {
    if (sole.op == nullptr || !sole.checks_inputs || inputs.size() != graph.inputs.size()) {
      SUBJIT_RETURN_IF_ERROR(CheckInputs(graph, inputs));
    }
    if (outputs.size() != graph.outputs.size()) {
      return InvalidArgument("got ", outputs.size(), " outputs, but the graph has ",
                             graph.outputs.size());
    }
    if (sole.op == nullptr) return RunSteps(inputs, outputs, context);
    PooledVector<TensorView> arguments;
    for (const int input : sole.arguments) arguments.push_back(inputs[input]);
    if (context.donated.empty() && context.growing.empty())
      return sole.op->Run(arguments, outputs, context);

    SUBJIT_RETURN_IF_ERROR(CheckPlaces(context, inputs.size(), outputs.size()));
    PooledVector<int> donated;
    for (const int input : context.donated) donated.push_back(sole.argument_of_input[input]);
    PooledVector<GrowingArgument> growing(context.growing.begin(), context.growing.end());
    for (GrowingArgument& each : growing) each.argument = sole.argument_of_input[each.argument];
    CallContext inner = context;
    inner.donated = donated;
    inner.growing = growing;
    return sole.op->Run(arguments, outputs, inner);
  }

  absl::Status RunSteps(std::span<const TensorView> inputs, std::span<OwnedTensor> outputs,
                        const CallContext& context) const {
    SUBJIT_RETURN_IF_ERROR(refusal);
    SUBJIT_RETURN_IF_ERROR(CheckPlaces(context, inputs.size(), outputs.size()));
    Handover handover(graph, inputs, DeviceOf(context), context);
    SUBJIT_RETURN_IF_ERROR(handover.Begin());
    CallContext inner = context;
    inner.allocator = nullptr;
    inner.output_place = OutputPlace::kDevice;
    inner.destinations = {};
    inner.donated = {};
    inner.heirs = {};
    inner.growing = {};
    PooledVector<OwnedTensor> results(outputs.size());
    SUBJIT_RETURN_IF_ERROR(
        executor->Consume(handover.inputs(), {}, results, inner, handover.places()));
    SUBJIT_RETURN_IF_ERROR(handover.End(results));
    // What `outputs` hold may be the inputs' only owners, so they change last.
    std::ranges::move(results, outputs.begin());
    return absl::OkStatus();
  }

  DeviceId DeviceOf(const CallContext& context) const {
    if (!options.device.is_gpu()) return {};
    return {options.device.platform, context.device_index.value_or(options.device.index)};
  }

  const Graph source;
  const Graph graph;
  const Options options;
  std::optional<Claimant> claimant;  // If the graph is a rank's share.
  std::unique_ptr<const Executor> executor;
  SoleLaunch sole;
  absl::Status refusal;  // Of every run, if the options let unsupported ops in.
};

absl::StatusOr<std::unique_ptr<Session>> Session::Create(Graph graph, Options options) {
  SUBJIT_RETURN_IF_ERROR(FindCommunicator(options));
  SUBJIT_ASSIGN_OR_RETURN(graph, ShareOf(std::move(graph), options));
  SUBJIT_ASSIGN_OR_RETURN(Graph partitioned, Partition(graph, PartitionOptionsOf(options)));
  auto impl = std::make_unique<Impl>(std::move(graph), std::move(partitioned), options);
  if (impl->graph.share) {
    SUBJIT_ASSIGN_OR_RETURN(impl->claimant, Claimant::Create(impl->graph, options));
  }
  SUBJIT_ASSIGN_OR_RETURN(impl->executor, Executor::Create(impl->graph, options));
  if (options.allow_unsupported) impl->refusal = CheckRunnable(impl->graph);
  impl->sole = FindSoleLaunch(*impl->executor);
  return std::unique_ptr<Session>(new Session(std::move(impl)));
}

Session::Session(std::unique_ptr<const Impl> impl) : impl_(std::move(impl)) {}
Session::~Session() = default;

const Graph& Session::source() const { return impl_->source; }
const Graph& Session::graph() const { return impl_->graph; }
const Options& Session::options() const { return impl_->options; }

DeviceId Session::DeviceOf(const CallContext& context) const { return impl_->DeviceOf(context); }

std::optional<Growth> Session::GrowthOf(int input) const {
  for (const Executor::Step& step : impl_->executor->steps()) {
    const auto found = std::ranges::find(step.growing, input, &Executor::Step::GrowingInput::input);
    if (found == step.growing.end()) continue;
    const Growth growth = found->argument.growth;
    return Growth{step.graph_outputs[growth.output], growth.axis};
  }
  return std::nullopt;
}

NodeCounts Session::counts() const {
  NodeCounts counts;
  CountNodes(*impl_->executor, counts);
  return counts;
}

absl::Status Session::Run(std::span<const TensorView> inputs, std::span<OwnedTensor> outputs,
                          const CallContext& context) const {
  const std::optional<Claimant>& claimant = impl_->claimant;
  absl::Status status = claimant ? impl_->RunAsRank(*claimant, inputs, outputs, context)
                                 : impl_->Run(inputs, outputs, context);
  if (status.ok()) return status;
  std::ranges::fill(outputs, OwnedTensor{});
  if (context.completion != Completion::kBeforeReturn && impl_->sole.op == nullptr) {
    FinishQueuedSteps(DeviceOf(context), context.stream);
  }
  return status;
}

absl::StatusOr<WarmReport> Session::Warm(std::span<const TensorView> inputs,
                                         const CallContext& context) const {
  SUBJIT_RETURN_IF_ERROR(CheckInputs(impl_->graph, inputs));
  SUBJIT_RETURN_IF_ERROR(impl_->refusal);
  return WarmLaunches(*impl_->executor, inputs, impl_->options, context);
}

absl::StatusOr<TuningReport> Session::Tune(std::span<const TensorView> inputs, double seconds,
                                           const CallContext& context) const {
  if (impl_->claimant) return Unimplemented("a model that is split between ranks cannot be tuned");
  SUBJIT_RETURN_IF_ERROR(CheckTunable(impl_->options, seconds, context));
  CallContext plain = ContextForTuning(context);
  if (impl_->options.compile_mode == CompileMode::kNever)
    SUBJIT_RETURN_IF_ERROR(Warm(inputs, plain).status());
  const auto run = [&](const CallContext& each) {
    std::vector<OwnedTensor> outputs(impl_->graph.outputs.size());
    return Run(inputs, outputs, each);
  };
  Profile profile;
  CallContext profiled = plain;
  profiled.profile = &profile;
  // The first run has page faults and the loading of code in its times.
  SUBJIT_RETURN_IF_ERROR(run(plain));
  if (impl_->sole.op == nullptr) SUBJIT_RETURN_IF_ERROR(run(profiled));
  absl::StatusOr<TuningReport> report = TuneLaunches(run, profile, seconds, plain);
  if (!report.ok() && !absl::IsCancelled(report.status())) return report;
  // Last, since a tuned program may serve fewer sizes, or call a library.
  plain.interrupt = nullptr;
  SUBJIT_RETURN_IF_ERROR(Warm(inputs, plain).status());
  return report;
}

absl::StatusOr<std::string> Session::Explain(std::span<const TensorView> inputs,
                                             const ExplainOptions& options,
                                             const CallContext& context) const {
  SUBJIT_RETURN_IF_ERROR(CheckInputs(impl_->graph, inputs));
  return ExplainNodes(*impl_->executor, inputs, impl_->options, options, context);
}

}  // namespace subjit
