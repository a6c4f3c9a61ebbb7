#include "runtime/session/shape_inference.h"

#include <algorithm>
#include <deque>
#include <optional>

#include "compiler/lower/lower.h"
#include "compiler/ops/native/mark_ops.h"
#include "graph/captures.h"
#include "passes/launch_node.h"
#include "runtime/session/host_ops.h"
#include "runtime/tensor/strides.h"
#include "support/status.h"

namespace subjit {
namespace {

// For a size that only a run can tell.
constexpr int64_t kGuessedSize = 93;

InferredValues Gather(std::span<const InferredValue> values, std::span<const ValueId> ids) {
  InferredValues gathered;
  for (const ValueId id : ids) gathered.push_back(id == kNoValue ? std::nullopt : values[id]);
  return gathered;
}

}  // namespace

bool RefusesSizes(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsOutOfRange(status) ||
         absl::IsResourceExhausted(status) || absl::IsUnimplemented(status);
}

absl::Status ShapeInference::Walk(const Executor& executor, std::span<const TensorView> inputs) {
  InferredValues inferred(inputs.size());
  std::ranges::transform(inputs, inferred.begin(), Borrow);
  return WalkGraph(executor, inferred).status();
}

absl::StatusOr<InferredValues> ShapeInference::WalkGraph(const Executor& executor,
                                                         const InferredValues& inputs) {
  const Graph& graph = executor.graph();
  InferredValues values;
  for (const GraphValue& value : graph.values) {
    values.push_back(value.data ? InferredValue(ToOwned(*value.data)) : std::nullopt);
  }
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];

  for (const Executor::Step& step : executor.steps()) {
    if (!IsLaunch(*step.node)) OnHostNode(graph, *step.node);
    const InferredValues operands = Gather(values, step.inputs);
    SUBJIT_ASSIGN_OR_RETURN(const InferredValues results, step.op != nullptr
                                                              ? WalkOp(graph, step, operands)
                                                              : WalkRunner(step, operands));
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      const ValueId id = step.outputs[i];
      if (id == kNoValue) continue;
      values[id] = i < results.size() && results[i] ? results[i] : Assume(graph.values[id]);
    }
  }
  return Gather(values, graph.outputs);
}

absl::StatusOr<InferredValues> ShapeInference::WalkOp(const Graph& graph,
                                                      const Executor::Step& step,
                                                      const InferredValues& operands) {
  const auto skip = [&](const std::string& why) {
    if (IsLaunch(*step.node)) OnSkippedLaunch(graph, step, why);
    return InferredValues();
  };
  const Graph& body = step.op->body();
  const std::vector<bool> needed = ValuesNeededAtCompileTime(body);
  std::vector<TensorView> arguments;
  std::deque<Tensor> guesses;
  for (size_t i = 0; i < operands.size(); ++i) {
    const InferredValue& operand = operands[i];
    const std::string& name = graph.values[step.inputs[i]].name;
    if (!operand) return skip("only a run can tell the shape of \"" + name + "\"");
    TensorView& view = arguments.emplace_back(ViewOf(*operand));
    // The evaluator would be given a copy on the host.
    if (step.is_interpreted && view.device.is_gpu()) view = {view.dtype, view.shape};
    if (LacksData(view) && needed[body.inputs[step.op->argument_inputs()[i]]]) {
      const int64_t count = ElementCount(view.shape);
      if (!guesses_ || !IsInteger(view.dtype) || count > kLongestSizeList) {
        return skip("its shapes depend on the elements of \"" + name + "\"");
      }
      view = ViewOf(guesses.emplace_back(
          Tensor::OfInts(view.dtype, operand->shape, Shape(count, kGuessedSize))));
      has_guessed_ = true;
    }
  }
  const absl::StatusOr<OutputTypes> types = IsLaunch(*step.node)
                                                ? OnLaunch(graph, step, arguments)
                                                : step.op->OutputTypes(arguments, context_);
  // These shapes may be the very reason that a run would not enter this body.
  if (depth_ > 0 && absl::IsInvalidArgument(types.status())) {
    return skip(std::string(types.status().message()));
  }
  if (has_guessed_ && RefusesSizes(types.status()))
    return skip("its shapes depend on data, and could not be guessed");
  if (!types.ok()) return types.status();
  InferredValues results;
  for (const OutputType& type : *types) results.emplace_back(OwnedTensor{type.dtype, type.shape});
  return results;
}

absl::StatusOr<InferredValues> ShapeInference::WalkRunner(const Executor::Step& step,
                                                          const InferredValues& operands) {
  if (const InferredValue part = operands.empty() ? std::nullopt : operands[0];
      part && context_.peers != nullptr && ops::IsMark(*step.node, ops::kWholeExtent)) {
    OwnedTensor extent;
    SUBJIT_RETURN_IF_ERROR(step.runner->Run({{&*part}}, {&extent, 1}, context_));
    return InferredValues{extent};
  }
  if (guesses_) {
    InferredValues guessed = host::GuessOutputs(*step.node, operands, kGuessedSize);
    has_guessed_ |= !guessed.empty();
    if (!guessed.empty()) return guessed;
  }
  return step.runner->InferShapes(operands, [&](const Executor& body, InferredValues inputs) {
    inputs.insert(inputs.end(), operands.end() - CaptureCount(*step.node), operands.end());
    for (const auto& [name, candidate] : step.bodies) {
      if (candidate.get() == &body) OnBody(name);
    }
    ++depth_;
    absl::StatusOr<InferredValues> outputs = WalkGraph(body, inputs);
    --depth_;
    return outputs;
  });
}

}  // namespace subjit
