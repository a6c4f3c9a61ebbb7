#include "runtime/session/executor.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <variant>

#include "compiler/lower/op_table.h"
#include "passes/launch_node.h"
#include "passes/outline.h"
#include "runtime/device/cpu/memory_pool.h"
#include "runtime/device/registry/transfer.h"
#include "runtime/launch/from_node.h"
#include "runtime/session/host_ops.h"
#include "support/status.h"

namespace subjit {
namespace {

constexpr int kNoSlot = -1;

// The nodes that cannot be run for one reason.
struct Obstacle {
  std::string first_node;
  int count = 0;
};

void FindObstacles(const Graph& graph, std::map<std::string, Obstacle>& obstacles) {
  for (const GraphNode& node : graph.nodes) {
    if (IsLaunch(node)) continue;
    for (const auto& [name, attribute] : node.attributes) {
      const auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute);
      if (body != nullptr) FindObstacles(**body, obstacles);
    }
    if (host::FindHostOp(node) != nullptr) continue;
    if (const absl::Status status = ops::FindOp(node).status(); !status.ok()) {
      Obstacle& obstacle = obstacles[std::string(status.message())];
      if (obstacle.count++ == 0) obstacle.first_node = DescribeNode(graph, node);
    }
  }
}

absl::Status CheckRunnable(const Graph& graph) {
  std::map<std::string, Obstacle> obstacles;
  FindObstacles(graph, obstacles);
  if (obstacles.empty()) return absl::OkStatus();
  std::string message = "the model has nodes that cannot be run:";
  for (const auto& [reason, obstacle] : obstacles) {
    absl::StrAppend(&message, "\n  ", reason, ": ", obstacle.first_node);
    if (obstacle.count > 1) absl::StrAppend(&message, " and ", obstacle.count - 1, " more");
  }
  return absl::UnimplementedError(message);
}

// An executor can bind only what the graph has data for, so it passes the rest on each call.
void PassUnboundConstants(const Graph& graph, GraphNode& launch) {
  const Graph& body = *LaunchBody(launch);
  std::optional<Graph> changed;
  for (size_t i = 0; i < body.inputs.size(); ++i) {
    if (graph.values[launch.inputs[i]].data || !body.values[body.inputs[i]].is_constant_argument) {
      continue;
    }
    if (!changed) changed = body;
    changed->values[body.inputs[i]].is_constant_argument = false;
  }
  if (changed) SetLaunchBody(launch, std::make_shared<const Graph>(*std::move(changed)));
}

absl::Status SetOp(Executor::Step& step, const Graph& graph, GraphNode launch,
                   const Options& options) {
  PassUnboundConstants(graph, launch);
  SUBJIT_ASSIGN_OR_RETURN(step.op, MakeLaunchOp(graph, launch, options));
  step.is_interpreted = options.reference;
  step.inputs.clear();
  for (const int input : step.op->argument_inputs()) step.inputs.push_back(launch.inputs[input]);
  return absl::OkStatus();
}

absl::Status RunOp(const Executor::Step& step, Operands inputs, std::span<OwnedTensor> outputs,
                   const CallContext& context) {
  std::vector<Tensor> copies;
  if (step.is_interpreted) copies.reserve(inputs.size());
  PooledVector<TensorView> views;
  for (const OwnedTensor* input : inputs) {
    if (step.is_interpreted && input->device.is_gpu()) {
      SUBJIT_ASSIGN_OR_RETURN(copies.emplace_back(), ToHost(*input, context.stream));
      views.push_back(ViewOf(copies.back()));
    } else {
      views.push_back(ViewOf(*input));
    }
  }
  SUBJIT_RETURN_IF_ERROR(step.op->Run(views, outputs, context));
  for (const int position : context.donated) ShareOwner(*inputs[position], outputs);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<const Executor>> Executor::Create(const Graph& graph,
                                                                 const Options& options) {
  SUBJIT_RETURN_IF_ERROR(CheckRunnable(graph));
  return Build(graph, options);
}

absl::StatusOr<std::unique_ptr<const Executor>> Executor::Build(const Graph& graph,
                                                                const Options& options) {
  Options interpreting = options;
  interpreting.device = {};
  interpreting.reference = true;
  const std::vector<bool> unchecked(graph.values.size());

  std::unique_ptr<Executor> executor(new Executor(graph));
  for (int position = 0; position < std::ssize(graph.nodes); ++position) {
    const GraphNode& node = graph.nodes[position];
    Step& step = executor->steps_.emplace_back(Step{&node, node.inputs, node.outputs});
    const auto prepare = [&]() -> absl::Status {
      if (IsLaunch(node)) return SetOp(step, graph, node, options);
      const host::HostOp* host_op = host::FindHostOp(node);
      if (host_op == nullptr) {
        std::erase(step.outputs, kNoValue);
        return SetOp(step, graph, Outline(graph, {&position, 1}, step.outputs, unchecked),
                     interpreting);
      }
      for (const auto& [name, attribute] : node.attributes) {
        const auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute);
        if (body == nullptr) continue;
        SUBJIT_ASSIGN_OR_RETURN(step.bodies[name], Build(**body, options));
      }
      SUBJIT_ASSIGN_OR_RETURN(step.runner, host::MakeRunner(*host_op, node, step.bodies));
      return absl::OkStatus();
    };
    if (const absl::Status status = prepare(); !status.ok()) {
      return Annotate(status, DescribeNode(graph, node));
    }
  }
  executor->AssignSlots();
  return executor;
}

void Executor::AssignSlots() {
  slots_.assign(graph_.values.size(), kNoSlot);
  std::vector<bool> is_read_later(graph_.values.size());
  const auto read = [&](ValueId id) {
    is_read_later[id] = true;
    if (const std::optional<Tensor>& data = graph_.values[id].data) {
      slots_[id] = slot_count_++;
      constants_.push_back(ToOwned(*data));
    }
  };
  for (const ValueId id : graph_.outputs) {
    if (!is_read_later[id]) read(id);
  }
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    for (const std::vector<ValueId>* ids : {&step->outputs, &step->inputs}) {
      for (const ValueId id : *ids) {
        if (id == kNoValue || is_read_later[id]) continue;
        read(id);
        step->last_uses.push_back(id);
      }
    }
  }
  for (const ValueId id : graph_.inputs) slots_[id] = slot_count_++;
  std::vector<int> output_positions(graph_.values.size(), -1);
  for (int i = 0; i < std::ssize(graph_.outputs); ++i) output_positions[graph_.outputs[i]] = i;
  for (Step& step : steps_) {
    for (const ValueId id : step.outputs) {
      if (id != kNoValue) slots_[id] = slot_count_;
      ++slot_count_;  // A step's outputs lie side by side, those that are left out too.
      step.graph_outputs.push_back(id != kNoValue ? output_positions[id] : -1);
    }
    std::erase_if(step.last_uses, [&](ValueId id) { return slots_[id] < std::ssize(constants_); });
    for (int i = 0; i < std::ssize(step.inputs); ++i) {
      if (std::ranges::count(step.last_uses, step.inputs[i]) > 0) step.last_reads.push_back(i);
    }
  }
}

absl::Status Executor::Consume(std::span<OwnedTensor> given, Operands borrowed,
                               std::span<OwnedTensor> outputs, const CallContext& context,
                               std::span<const TensorView* const> destinations) const {
  const size_t first_borrowed = constants_.size() + given.size();
  const size_t first_made = first_borrowed + borrowed.size();
  PooledVector<OwnedTensor> made(slot_count_ - first_made);
  // Null for a constant or a borrowed input.
  const auto find_own = [&](ValueId id) -> OwnedTensor* {
    const size_t slot = slots_[id];
    if (slot >= first_made) return &made[slot - first_made];
    if (slot < constants_.size() || slot >= first_borrowed) return nullptr;
    return &given[slot - constants_.size()];
  };
  const auto find = [&](ValueId id) -> const OwnedTensor* {
    if (id == kNoValue) return nullptr;
    if (const OwnedTensor* own = find_own(id)) return own;
    const size_t slot = slots_[id];
    return slot < constants_.size() ? &constants_[slot] : borrowed[slot - first_borrowed];
  };

  CallContext op_context = context;
  PooledVector<int> donated;
  PooledVector<const TensorView*> places;
  const auto context_of = [&](const Step& step) -> const CallContext& {
    if (step.is_interpreted) return context;
    donated.clear();
    for (const int position : step.last_reads) {
      const OwnedTensor* own = find_own(step.inputs[position]);
      if (own != nullptr && own->data.use_count() == 1) donated.push_back(position);
    }
    places.clear();
    if (!destinations.empty()) {
      for (const int i : step.graph_outputs) places.push_back(i < 0 ? nullptr : destinations[i]);
    }
    op_context.donated = donated;
    op_context.destinations = places;
    return op_context;
  };

  std::span<OwnedTensor> unmade = made;
  PooledVector<const OwnedTensor*> operands;
  for (const Step& step : steps_) {
    SUBJIT_RETURN_IF_ERROR(CheckInterrupt(context.interrupt));
    operands.clear();
    for (const ValueId id : step.inputs) operands.push_back(find(id));
    const std::span<OwnedTensor> results = unmade.first(step.outputs.size());
    unmade = unmade.subspan(results.size());

    // An op's errors name the node at fault themselves.
    if (step.op != nullptr) {
      SUBJIT_RETURN_IF_ERROR(RunOp(step, operands, results, context_of(step)));
    } else if (const absl::Status status = step.runner->Run(operands, results, context);
               !status.ok()) {
      return Annotate(status, DescribeNode(graph_, *step.node));
    }
    for (const ValueId id : step.last_uses) {
      if (OwnedTensor* own = find_own(id)) own->data.reset();
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = *find(graph_.outputs[i]);
  for (OwnedTensor& input : given) input.data.reset();
  return absl::OkStatus();
}

}  // namespace subjit
