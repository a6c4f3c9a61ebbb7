// Interprets a subgraph's primitives. Every argument is first copied into a dense tensor, so that
// the reference has no use for the handling of strides and overlaps that it is there to check.

#include <utility>
#include <vector>

#include "compiler/lower/lower.h"
#include "compiler/reference/evaluator.h"
#include "runtime/device/registry/devices.h"
#include "runtime/device/registry/transfer.h"
#include "runtime/launch/executable.h"
#include "support/status.h"

namespace subjit {
namespace {

class ReferenceExecutable final : public Executable {
 public:
  ReferenceExecutable(const Graph& body, Device& host, ir::Function function, Weights weights)
      : body_(body), host_(host), function_(std::move(function)), weights_(std::move(weights)) {
    for (const ir::Id output : function_.outputs) {
      const ir::Type& type = function_[output].type;
      outputs_.push_back({type.dtype, ToShape(type.dims)});
    }
  }

  Device& device() const override { return host_; }
  std::span<const OutputType> outputs() const override { return outputs_; }
  int64_t kernel_count() const override { return 0; }
  DerivedBuffers derived_buffers() const override { return {}; }

  absl::Status Run(std::span<const TensorView> arguments, std::span<const TensorView> outputs,
                   Submission& /*submission*/) const override {
    std::vector<Tensor> inputs;
    auto argument = arguments.begin();
    for (const std::shared_ptr<const Weight>& weight : weights_) {
      SUBJIT_ASSIGN_OR_RETURN(inputs.emplace_back(),
                              weight ? ToHost(weight->tensor) : CopyToHost(*argument++));
    }
    int source = -1;
    absl::StatusOr<std::vector<Tensor>> results = ir::Evaluate(function_, inputs, &source);
    if (!results.ok()) {
      if (source < 0) return results.status();
      return Annotate(results.status(), DescribeNode(body_, body_.nodes[source]));
    }
    // A result may be a weight itself, which an output may overlap.
    for (Tensor& result : *results) {
      SUBJIT_ASSIGN_OR_RETURN(result, CopyToHost(ViewOf(result)));
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      SUBJIT_RETURN_IF_ERROR(CopyTensor(ViewOf((*results)[i]), outputs[i]));
    }
    return absl::OkStatus();
  }

 private:
  const Graph& body_;
  Device& host_;
  const ir::Function function_;
  const Weights weights_;
  std::vector<OutputType> outputs_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Executable>> MakeReferenceExecutable(const Graph& body,
                                                                          Signature signature,
                                                                          const Weights& weights) {
  for (ArgumentSignature& argument : signature) argument.strides.clear();
  SUBJIT_ASSIGN_OR_RETURN(ir::Function function, Lower(body, signature));
  SUBJIT_ASSIGN_OR_RETURN(Device* const host, OpenDevice({}));
  return std::make_shared<const ReferenceExecutable>(body, *host, std::move(function), weights);
}

}  // namespace subjit
