#include "runtime/session/executor.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <variant>

#include "compiler/ops/native/mark_ops.h"
#include "passes/growths.h"
#include "passes/launch_node.h"
#include "passes/outline.h"
#include "runtime/communication/peers.h"
#include "runtime/device/cpu/memory_pool.h"
#include "runtime/device/registry/transfer.h"
#include "runtime/launch/from_node.h"
#include "runtime/session/host/kernel.h"
#include "runtime/session/host_ops.h"
#include "runtime/session/unsupported.h"
#include "support/status.h"

namespace subjit {
namespace {

constexpr int kNoSlot = -1;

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

// The context of each launch in turn, with the graph's places in the launch's positions.
class StepContext {
 public:
  StepContext(CallContext context, const Executor::Places& places)
      : context_(std::move(context)), places_(places) {}

  void Begin(const Executor::Step& step) {
    donated_.clear();
    heirs_.clear();
    destinations_.clear();
    growing_.clear();
    if (!places_.destinations.empty()) {
      for (const int i : step.graph_outputs)
        destinations_.push_back(i < 0 ? nullptr : places_.destinations[i]);
    }
    for (const auto& [input, argument] : step.growing) {
      const auto asked = std::ranges::find(places_.growing, input, &GrowingArgument::argument);
      if (asked != places_.growing.end()) growing_.emplace_back(argument).storage = asked->storage;
    }
  }

  // Donates an argument. Unless `heir` is -1, it is the only output of the graph that may take it.
  void Offer(const Executor::Step& step, int argument, int heir) {
    if (heir >= 0) {
      const auto output = std::ranges::find(step.graph_outputs, heir);
      if (output == step.graph_outputs.end()) return;
      heir = static_cast<int>(output - step.graph_outputs.begin());
    }
    donated_.push_back(argument);
    heirs_.push_back(heir);
  }

  const CallContext& get() {
    context_.donated = donated_;
    context_.heirs = heirs_;
    context_.destinations = destinations_;
    context_.growing = growing_;
    return context_;
  }

 private:
  CallContext context_;
  const Executor::Places& places_;
  PooledVector<int> donated_;
  PooledVector<int> heirs_;
  PooledVector<const TensorView*> destinations_;
  PooledVector<GrowingArgument, 1> growing_;
};

absl::Status RunOp(const Graph& graph, const Executor::Step& step, Operands inputs,
                   std::span<OwnedTensor> outputs, const CallContext& context) {
  std::vector<Tensor> copies;
  if (step.is_interpreted) copies.reserve(inputs.size());
  PooledVector<TensorView> views;
  for (const OwnedTensor* input : inputs) {
    if (input->holds != Holds::kElements) {
      const ValueId id = step.inputs[views.size()];
      return host::CheckHolds(*input, Holds::kElements, "\"" + graph.values[id].name + "\"");
    }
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
  if (!options.allow_unsupported) SUBJIT_RETURN_IF_ERROR(CheckRunnable(graph));
  SUBJIT_ASSIGN_OR_RETURN(std::unique_ptr<Executor> executor, Build(graph, options));
  executor->FindGrowingInputs();
  return executor;
}

absl::StatusOr<std::unique_ptr<Executor>> Executor::Build(const Graph& graph,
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
      if (absl::Status support = CheckSupported(node); !support.ok()) {
        step.runner = MakeRefusingRunner(std::move(support));
        return absl::OkStatus();
      }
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

void Executor::FindGrowingInputs() {
  for (Step& step : steps_) {
    if (step.op == nullptr || step.is_interpreted) continue;
    const std::span<const int> inputs = step.op->argument_inputs();
    for (const auto& [input, growth] : FindGrowths(step.op->body())) {
      const auto argument = static_cast<int>(std::ranges::find(inputs, input) - inputs.begin());
      const ValueId past = step.inputs[argument];
      const ValueId present = step.outputs[growth.output];
      const auto found = std::ranges::find(graph_.inputs, past);
      if (found == graph_.inputs.end() || std::ranges::count(step.inputs, past) != 1 ||
          std::ranges::count(graph_.outputs, past) != 0 ||
          std::ranges::count(graph_.outputs, present) != 1 || IsReadBesides(step, past) ||
          IsReadBesides(step, present)) {
        continue;
      }
      step.growing.push_back({static_cast<int>(found - graph_.inputs.begin()), {argument, growth}});
    }
  }
}

// A compiled launch that takes only its shape does not count.
bool Executor::IsReadBesides(const Step& reader, ValueId id) const {
  for (const Step& step : steps_) {
    for (size_t i = 0; &step != &reader && i < step.inputs.size(); ++i) {
      if (step.inputs[i] != id || ops::IsMark(*step.node, ops::kWholeExtent)) continue;
      if (step.op == nullptr || step.is_interpreted ||
          ReadsElements(step.op->body(), step.op->argument_inputs()[i]))
        return true;
    }
  }
  return false;
}

absl::Status Executor::Consume(std::span<OwnedTensor> given, Operands borrowed,
                               std::span<OwnedTensor> outputs, const CallContext& context,
                               const Places& places) const {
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

  // With one more owner, such an input's memory is never offered through a view of it.
  PooledVector<std::shared_ptr<std::byte>> guarded;
  for (size_t i = 0; i < places.heirs.size(); ++i) {
    if (places.heirs[i] >= 0) guarded.push_back(given[i].data);
  }
  StepContext step_context(context, places);
  const auto context_of = [&](const Step& step) -> const CallContext& {
    if (step.is_interpreted) return context;
    step_context.Begin(step);
    for (const int position : step.last_reads) {
      const OwnedTensor* own = find_own(step.inputs[position]);
      if (own == nullptr) continue;
      const size_t input = slots_[step.inputs[position]] - constants_.size();
      const int heir = input < places.heirs.size() ? places.heirs[input] : -1;
      if (own->data.use_count() == (heir < 0 ? 1 : 2)) step_context.Offer(step, position, heir);
    }
    return step_context.get();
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
      SUBJIT_RETURN_IF_ERROR(RunOp(graph_, step, operands, results, context_of(step)));
      // Its outputs are whole only if no other rank has failed in it.
      if (context.peers != nullptr) SUBJIT_RETURN_IF_ERROR(context.peers->Share(absl::OkStatus()));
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
