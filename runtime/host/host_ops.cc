#include "runtime/host/host_ops.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/ops/op_table.h"
#include "graph/captures.h"
#include "runtime/host/control_flow.h"
#include "runtime/host/kernel.h"
#include "runtime/host/non_max_suppression.h"
#include "runtime/host/random.h"
#include "runtime/host/selection.h"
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

// Gives a kernel dense inputs in host memory.
class KernelRunner final : public NodeRunner {
 public:
  KernelRunner(const GraphNode& node, Results (*kernel)(const Call&))
      : node_(node), kernel_(kernel) {}

  absl::Status Run(Operands inputs, std::span<OwnedTensor> outputs,
                   const CallContext& context) const override {
    Call call{node_, std::vector<std::optional<Tensor>>(inputs.size()), runs_++};
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] == nullptr) continue;
      SUBJIT_ASSIGN_OR_RETURN(call.inputs[i], ToHost(*inputs[i], context.stream));
    }
    SUBJIT_ASSIGN_OR_RETURN(const std::vector<Tensor> results, kernel_(call));
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = ToOwned(results[i]);
    return absl::OkStatus();
  }

 private:
  const GraphNode& node_;
  Results (*const kernel_)(const Call&);
  mutable std::atomic<uint64_t> runs_ = 0;
};

// The op's first `kRequired` inputs cannot be left out.
template <Results (*kKernel)(const Call&), int kRequired>
MaybeRunner Kernel(const GraphNode& node, const Executor::Bodies& /*bodies*/) {
  for (int i = 0; i < kRequired; ++i) {
    if (node.inputs[i] == kNoValue) return InvalidArgument("input ", i, " cannot be left out");
  }
  return std::make_unique<const KernelRunner>(node, kKernel);
}

using ops::kAnyNumber;
using ops::Since;

constexpr HostOp kHostOps[] = {
    {"Bernoulli", Since(15), {1, 1}, 1, Kernel<Bernoulli, 1>},
    {"Compress", Since(9), {2, 2}, 1, Kernel<Compress, 2>},
    {"Dropout", Since(12), {1, 3}, 2, Kernel<Dropout, 1>},
    {"If", Since(1), {1, 1}, kAnyNumber, MakeIf},
    {"Loop", Since(1), {2, kAnyNumber}, kAnyNumber, MakeLoop},
    {"Multinomial", Since(7), {1, 1}, 1, Kernel<Multinomial, 1>},
    {"NonMaxSuppression", Since(10), {2, 5}, 1, Kernel<NonMaxSuppression, 2>},
    {"NonZero", Since(9), {1, 1}, 1, Kernel<NonZero, 1>},
    {"RandomNormal", Since(1), {0, 0}, 1, Kernel<RandomNormal, 0>},
    {"RandomNormalLike", Since(1), {1, 1}, 1, Kernel<RandomNormal, 1>},
    {"RandomUniform", Since(1), {0, 0}, 1, Kernel<RandomUniform, 0>},
    {"RandomUniformLike", Since(1), {1, 1}, 1, Kernel<RandomUniform, 1>},
    {"Scan", Since(8), {1, kAnyNumber}, kAnyNumber, MakeScan},
    {"Unique", Since(11), {1, 1}, 4, Kernel<Unique, 1>},
};

}  // namespace

const HostOp* FindHostOp(const GraphNode& node) {
  for (const HostOp& op : kHostOps) {
    if (node.domain.empty() && op.name == node.op_type && op.opsets.contains(node.opset))
      return &op;
  }
  return nullptr;
}

absl::StatusOr<std::unique_ptr<const NodeRunner>> MakeRunner(const HostOp& op,
                                                             const GraphNode& node,
                                                             const Executor::Bodies& bodies) {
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
