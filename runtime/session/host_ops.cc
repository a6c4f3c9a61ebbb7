#include "runtime/session/host_ops.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/lower/op_table.h"
#include "compiler/ops/onnx/attribute_names.h"
#include "graph/captures.h"
#include "runtime/device/registry/transfer.h"
#include "runtime/session/control_flow.h"
#include "runtime/session/host/kernel.h"
#include "runtime/session/host/non_max_suppression.h"
#include "runtime/session/host/random.h"
#include "runtime/session/host/selection.h"
#include "runtime/session/ranks.h"
#include "runtime/session/sequences.h"
#include "support/status.h"

namespace subjit::host {

struct HostOp {
  std::string_view name;
  ops::Interval opsets;
  ops::Interval inputs;  // How many, without captures.
  int max_outputs;
  MaybeRunner (*make)(const GraphNode& node, const Executor::Bodies& bodies);
};

namespace {

// What the shapes of a kernel's outputs follow from.
enum class Shapes : uint8_t { kFromData, kFromShapes };

// Gives a kernel dense inputs in host memory.
class KernelRunner final : public NodeRunner {
 public:
  KernelRunner(const GraphNode& node, Results (*kernel)(const Arguments&), Shapes shapes)
      : node_(node), kernel_(kernel), shapes_(shapes) {}

  absl::Status Run(Operands inputs, std::span<OwnedTensor> outputs,
                   const CallContext& context) const override {
    Arguments call{node_, std::vector<std::optional<Tensor>>(inputs.size()), runs_++};
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] == nullptr) continue;
      SUBJIT_RETURN_IF_ERROR(CheckHolds(*inputs[i], Holds::kElements, absl::StrCat("input ", i)));
      if (IsCoded(inputs[i]->dtype))
        return InvalidArgument("input ", i, " is ", Name(inputs[i]->dtype), "; insert a Cast");
      SUBJIT_ASSIGN_OR_RETURN(call.inputs[i], ToHost(*inputs[i], context.stream));
    }
    SUBJIT_ASSIGN_OR_RETURN(const std::vector<Tensor> results, kernel_(call));
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = ToOwned(results[i]);
    return absl::OkStatus();
  }

  // If the data does not matter, then a call on zeros tells the types.
  absl::StatusOr<InferredValues> InferShapes(const InferredValues& inputs,
                                             FollowBody /*follow*/) const override {
    if (shapes_ == Shapes::kFromData) return InferredValues();
    Arguments call{node_, std::vector<std::optional<Tensor>>(inputs.size())};
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (node_.inputs[i] == kNoValue) continue;
      const InferredValue& input = inputs[i];
      if (!input) return InferredValues();
      SUBJIT_ASSIGN_OR_RETURN(Tensor zeros, Tensor::Allocate(input->dtype, input->shape));
      std::fill_n(zeros.mutable_data(), zeros.byte_size(), std::byte{0});
      call.inputs[i] = zeros;
    }
    InferredValues outputs;
    for (const Tensor& result : kernel_(call).value_or(std::vector<Tensor>())) {
      outputs.emplace_back(OwnedTensor{result.dtype(), result.shape()});
    }
    return outputs;
  }

 private:
  const GraphNode& node_;
  Results (*const kernel_)(const Arguments&);
  const Shapes shapes_;
  mutable std::atomic<uint64_t> runs_ = 0;
};

// The op's first `kRequired` inputs cannot be left out.
template <Results (*kKernel)(const Arguments&), int kRequired, Shapes kShapes>
MaybeRunner Kernel(const GraphNode& node, const Executor::Bodies& /*bodies*/) {
  for (int i = 0; i < kRequired; ++i) {
    if (node.inputs[i] == kNoValue) return InvalidArgument("input ", i, " cannot be left out");
  }
  return std::make_unique<const KernelRunner>(node, kKernel, kShapes);
}

using enum Shapes;
using ops::kAnyNumber;
using ops::Since;

constexpr HostOp kHostOps[] = {
    {"Bernoulli", Since(15), {1, 1}, 1, Kernel<Bernoulli, 1, kFromShapes>},
    {"Compress", Since(9), {2, 2}, 1, Kernel<Compress, 2, kFromData>},
    {"ConcatFromSequence", Since(11), {1, 1}, 1, MakeSequenceOp},
    {"Dropout", Since(12), {1, 3}, 2, Kernel<Dropout, 1, kFromShapes>},
    {"Identity", Since(1), {1, 1}, 1, MakeSequenceOp},
    {"If", Since(1), {1, 1}, kAnyNumber, MakeIf},
    {"Loop", Since(1), {2, kAnyNumber}, kAnyNumber, MakeLoop},
    {"Multinomial", Since(7), {1, 1}, 1, Kernel<Multinomial, 1, kFromShapes>},
    {"NonMaxSuppression", Since(10), {2, 5}, 1, Kernel<NonMaxSuppression, 2, kFromData>},
    {"NonZero", Since(9), {1, 1}, 1, Kernel<NonZero, 1, kFromData>},
    {"Optional", Since(15), {0, 1}, 1, MakeSequenceOp},
    {"OptionalGetElement", Since(15), {1, 1}, 1, MakeSequenceOp},
    {"OptionalHasElement", Since(15), {0, 1}, 1, MakeSequenceOp},
    {"RandomNormal", Since(1), {0, 0}, 1, Kernel<RandomNormal, 0, kFromShapes>},
    {"RandomNormalLike", Since(1), {1, 1}, 1, Kernel<RandomNormal, 1, kFromShapes>},
    {"RandomUniform", Since(1), {0, 0}, 1, Kernel<RandomUniform, 0, kFromShapes>},
    {"RandomUniformLike", Since(1), {1, 1}, 1, Kernel<RandomUniform, 1, kFromShapes>},
    {"Scan", Since(8), {1, kAnyNumber}, kAnyNumber, MakeScan},
    {"SequenceAt", Since(11), {2, 2}, 1, MakeSequenceOp},
    {"SequenceConstruct", Since(11), {1, kAnyNumber}, 1, MakeSequenceOp},
    {"SequenceEmpty", Since(11), {0, 0}, 1, MakeSequenceOp},
    {"SequenceErase", Since(11), {1, 2}, 1, MakeSequenceOp},
    {"SequenceInsert", Since(11), {2, 3}, 1, MakeSequenceOp},
    {"SequenceLength", Since(11), {1, 1}, 1, MakeSequenceOp},
    {"SequenceMap", Since(17), {1, kAnyNumber}, kAnyNumber, MakeSequenceMap},
    {"SplitToSequence", Since(11), {1, 2}, 1, MakeSequenceOp},
    {"Unique", Since(11), {1, 1}, 4, Kernel<Unique, 1, kFromData>},
    {"subjit.WholeExtent", {1, 1}, {1, 1}, 1, MakeWholeExtent},
};

}  // namespace

const HostOp* FindHostOp(const GraphNode& node) {
  const std::string name = ops::QualifiedName(node);
  for (const HostOp& op : kHostOps) {
    if (op.name == name && op.opsets.contains(node.opset)) return &op;
  }
  return nullptr;
}

InferredValues GuessOutputs(const GraphNode& node, const InferredValues& inputs, int64_t count) {
  if (inputs.empty() || !inputs[0]) return {};
  const OwnedTensor& x = *inputs[0];
  const auto indices = [](Shape shape) { return OwnedTensor{DType::kInt64, std::move(shape)}; };
  if (node.op_type == "NonZero") return {indices({std::ssize(x.shape), count})};
  if (node.op_type == "NonMaxSuppression") return {indices({count, 3})};
  if (node.op_type != "Compress" && node.op_type != "Unique") return {};

  OwnedTensor chosen = {x.dtype, {count}};
  int64_t candidates = ElementCount(x.shape);
  if (node.attributes.contains("axis")) {
    const absl::StatusOr<int> axis =
        NormalizeAxis(AttributeOr<int64_t>(node, "axis", 0).value_or(0), std::ssize(x.shape));
    if (!axis.ok()) return {};
    chosen.shape = x.shape;
    candidates = std::exchange(chosen.shape[*axis], count);
  }
  return {chosen, indices({count}), indices({candidates}), indices({count})};
}

absl::StatusOr<std::unique_ptr<const NodeRunner>> MakeRunner(const HostOp& op,
                                                             const GraphNode& node,
                                                             const Executor::Bodies& bodies) {
  SUBJIT_RETURN_IF_ERROR(ops::CheckAttributeNames(node));
  const int64_t inputs = std::ssize(node.inputs) - CaptureCount(node);
  if (!op.inputs.contains(inputs) || std::ssize(node.outputs) > op.max_outputs) {
    return InvalidArgument(node.op_type, " cannot have ", inputs, " inputs and ",
                           node.outputs.size(), " outputs");
  }
  for (const auto& [name, body] : bodies) {
    if (std::ssize(body->graph().inputs) < CaptureCount(node)) {
      return InvalidArgument("its ", name, " has fewer inputs than it captures");
    }
  }
  return op.make(node, bodies);
}

}  // namespace subjit::host
