#include "runtime/session/control_flow.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "graph/captures.h"
#include "runtime/device/registry/transfer.h"
#include "runtime/session/host/kernel.h"
#include "runtime/session/host/stacking.h"
#include "support/status.h"

namespace subjit::host {
namespace {

using Tensors = std::vector<OwnedTensor>;

int64_t OwnInputCount(const GraphNode& node) {
  return std::ssize(node.inputs) - CaptureCount(node);
}

absl::StatusOr<int64_t> ReadScalar(const OwnedTensor& tensor, const char* what, void* stream) {
  if (ElementCount(tensor.shape) != 1 || IsFloat(tensor.dtype)) {
    return InvalidArgument(what, " must be one bool or integer, but is ",
                           FormatType(tensor.dtype, tensor.shape));
  }
  SUBJIT_ASSIGN_OR_RETURN(const Tensor host, ToHost(tensor, stream));
  return host.GetInt(0);
}

// It takes over `own`, so that the body can update a carried value in place.
absl::StatusOr<Tensors> RunBody(const Executor& body, std::span<OwnedTensor> own,
                                Operands node_inputs, const CallContext& context) {
  SUBJIT_RETURN_IF_ERROR(CheckInterrupt(context.interrupt));
  const Operands captures = node_inputs.last(body.graph().inputs.size() - own.size());
  Tensors results(body.graph().outputs.size());
  SUBJIT_RETURN_IF_ERROR(body.Consume(own, captures, results, context));
  return results;
}

const GraphValue& OutputOf(const Executor& body, size_t output) {
  return body.graph().values[body.graph().outputs[output]];
}

InferredValue TypeOf(const InferredValue& value) {
  if (!value || value->holds != Holds::kElements) return std::nullopt;
  return OwnedTensor{value->dtype, value->shape};
}

bool HaveOneType(const InferredValue& a, const InferredValue& b) {
  return a && b && a->holds == b->holds && a->dtype == b->dtype && a->shape == b->shape;
}

class If final : public NodeRunner {
 public:
  If(const Executor& then_branch, const Executor& else_branch)
      : then_branch_(then_branch), else_branch_(else_branch) {}

  absl::Status Run(Operands inputs, std::span<OwnedTensor> outputs,
                   const CallContext& context) const override {
    SUBJIT_ASSIGN_OR_RETURN(const int64_t condition,
                            ReadScalar(*inputs[0], "the condition", context.stream));
    return (condition != 0 ? then_branch_ : else_branch_).Run(inputs.subspan(1), outputs, context);
  }

  absl::StatusOr<InferredValues> InferShapes(const InferredValues& /*inputs*/,
                                             FollowBody follow) const override {
    SUBJIT_ASSIGN_OR_RETURN(const InferredValues a, follow(then_branch_, {}));
    SUBJIT_ASSIGN_OR_RETURN(const InferredValues b, follow(else_branch_, {}));
    InferredValues outputs(std::min(a.size(), b.size()));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (HaveOneType(a[i], b[i])) outputs[i] = TypeOf(a[i]);
    }
    return outputs;
  }

 private:
  const Executor& then_branch_;
  const Executor& else_branch_;
};

// The node: (trip count, condition, carried...) to (carried..., stacked...).
// Its body: (iteration, condition, carried...) to (condition, carried..., slices...).
class Loop final : public NodeRunner {
 public:
  Loop(const Executor& body, size_t carried) : body_(body), carried_(carried) {}

  absl::Status Run(Operands inputs, std::span<OwnedTensor> outputs,
                   const CallContext& context) const override {
    int64_t trips = std::numeric_limits<int64_t>::max();
    if (inputs[0] != nullptr) {
      SUBJIT_ASSIGN_OR_RETURN(trips, ReadScalar(*inputs[0], "the trip count", context.stream));
    }
    Tensors state = {{}, inputs[1] != nullptr ? *inputs[1] : ScalarFor(1, DType::kBool, 1)};
    for (const OwnedTensor* input : inputs.subspan(2, carried_)) state.push_back(*input);

    std::vector<Tensors> slices(std::max(outputs.size(), carried_) - carried_);
    for (int64_t iteration = 0; iteration < trips; ++iteration) {
      SUBJIT_ASSIGN_OR_RETURN(const int64_t go_on,
                              ReadScalar(state[1], "the condition", context.stream));
      if (go_on == 0) break;
      state[0] = ScalarFor(0, DType::kInt64, iteration);
      absl::StatusOr<Tensors> results = RunBody(body_, state, inputs, context);
      if (!results.ok()) return Annotate(results.status(), absl::StrCat("iteration ", iteration));
      std::move(results->begin(), results->begin() + std::ssize(state) - 1, state.begin() + 1);
      for (size_t k = 0; k < slices.size(); ++k) {
        slices[k].push_back(std::move((*results)[1 + carried_ + k]));
      }
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      SUBJIT_ASSIGN_OR_RETURN(
          outputs[i], i < carried_
                          ? std::move(state[2 + i])
                          : Stack(slices[i - carried_], 0, OutputOf(body_, 1 + i), context.stream));
    }
    return absl::OkStatus();
  }

  // If one iteration keeps the types of the carried values, then all do.
  absl::StatusOr<InferredValues> InferShapes(const InferredValues& inputs,
                                             FollowBody follow) const override {
    InferredValues own = {TypeOf(ScalarFor(0, DType::kInt64, 0)),
                          TypeOf(inputs[1].value_or(ScalarFor(1, DType::kBool, 1)))};
    for (const InferredValue& input : std::span(inputs).subspan(2, carried_))
      own.push_back(TypeOf(input));
    SUBJIT_ASSIGN_OR_RETURN(const InferredValues results, follow(body_, own));
    if (!std::equal(own.begin() + 1, own.end(), results.begin(), HaveOneType))
      return InferredValues();
    return InferredValues(own.begin() + 2, own.end());
  }

 private:
  // Some exporters declare these two inputs as vectors of one element.
  OwnedTensor ScalarFor(int input, DType dtype, int64_t value) const {
    const GraphValue& declared = body_.graph().values[body_.graph().inputs[input]];
    const bool is_vector = declared.shape && declared.shape->size() == 1;
    return ToOwned(Tensor::OfInts(dtype, is_vector ? Shape{1} : Shape{}, {{value}}));
  }

  const Executor& body_;
  const size_t carried_;
};

// How one input is taken apart, or one output put together.
struct ScanAxis {
  int64_t axis = 0;
  bool is_reversed = false;
};

absl::StatusOr<std::vector<ScanAxis>> ReadScanAxes(const GraphNode& node, const char* axes_name,
                                                   const char* directions_name, size_t count) {
  const std::vector<int64_t> zeros(count);
  SUBJIT_ASSIGN_OR_RETURN(const std::vector<int64_t> axes, AttributeOr(node, axes_name, zeros));
  SUBJIT_ASSIGN_OR_RETURN(const std::vector<int64_t> directions,
                          AttributeOr(node, directions_name, zeros));
  if (axes.size() != count || directions.size() != count) {
    return InvalidArgument(axes_name, " and ", directions_name, " must have ", count, " elements");
  }
  std::vector<ScanAxis> result;
  for (size_t i = 0; i < count; ++i) result.push_back({axes[i], directions[i] != 0});
  return result;
}

// The node: (state..., sequences...) to (state..., stacked...). Its body has slices for both.
class Scan final : public NodeRunner {
 public:
  Scan(const Executor& body, size_t states, std::vector<ScanAxis> ins, std::vector<ScanAxis> outs)
      : body_(body), states_(states), ins_(std::move(ins)), outs_(std::move(outs)) {}

  absl::Status Run(Operands inputs, std::span<OwnedTensor> outputs,
                   const CallContext& context) const override {
    const Operands sequences = inputs.subspan(states_, ins_.size());
    std::vector<int> axes;
    int64_t length = 0;
    for (size_t k = 0; k < ins_.size(); ++k) {
      SUBJIT_RETURN_IF_ERROR(CheckHolds(*sequences[k], Holds::kElements, "a scanned input"));
      const Shape& shape = sequences[k]->shape;
      SUBJIT_ASSIGN_OR_RETURN(axes.emplace_back(), NormalizeAxis(ins_[k].axis, std::ssize(shape)));
      if (k > 0 && shape[axes[k]] != length) {
        return InvalidArgument("its sequences have the lengths ", length, " and ", shape[axes[k]]);
      }
      length = shape[axes[k]];
    }

    Tensors own(states_ + ins_.size());
    for (size_t i = 0; i < states_; ++i) own[i] = *inputs[i];
    std::vector<Tensors> slices(outs_.size());
    for (int64_t step = 0; step < length; ++step) {
      for (size_t k = 0; k < ins_.size(); ++k) {
        own[states_ + k] =
            SliceAt(*sequences[k], axes[k], ins_[k].is_reversed ? length - 1 - step : step);
      }
      absl::StatusOr<Tensors> results = RunBody(body_, own, inputs, context);
      if (!results.ok()) return Annotate(results.status(), absl::StrCat("iteration ", step));
      std::ranges::move(std::span(*results).first(states_), own.begin());
      for (size_t k = 0; k < outs_.size(); ++k)
        slices[k].push_back(std::move((*results)[states_ + k]));
    }

    std::ranges::move(std::span(own).first(std::min(states_, outputs.size())), outputs.begin());
    for (size_t k = 0; states_ + k < outputs.size(); ++k) {
      if (outs_[k].is_reversed) std::ranges::reverse(slices[k]);
      SUBJIT_ASSIGN_OR_RETURN(
          outputs[states_ + k],
          Stack(slices[k], outs_[k].axis, OutputOf(body_, states_ + k), context.stream));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<InferredValues> InferShapes(const InferredValues& inputs,
                                             FollowBody follow) const override {
    InferredValues own(states_ + ins_.size());
    std::ranges::transform(std::span(inputs).first(states_), own.begin(), TypeOf);
    int64_t length = 0;
    for (size_t k = 0; k < ins_.size(); ++k) {
      const InferredValue& sequence = inputs[states_ + k];
      if (!sequence) continue;
      SUBJIT_ASSIGN_OR_RETURN(const int axis,
                              NormalizeAxis(ins_[k].axis, std::ssize(sequence->shape)));
      length = sequence->shape[axis];
      own[states_ + k] = SliceAt({sequence->dtype, sequence->shape, sequence->strides}, axis, 0);
    }
    SUBJIT_ASSIGN_OR_RETURN(InferredValues results, follow(body_, own));
    own.resize(states_);
    if (length == 0 || !std::equal(own.begin(), own.end(), results.begin(), HaveOneType)) {
      return InferredValues();
    }
    for (size_t k = 0; k < outs_.size(); ++k) {
      InferredValue& stack = own.emplace_back(TypeOf(results[states_ + k]));
      if (!stack) continue;
      SUBJIT_ASSIGN_OR_RETURN(const int axis,
                              NormalizeAxis(outs_[k].axis, std::ssize(stack->shape) + 1));
      stack->shape.insert(stack->shape.begin() + axis, length);
    }
    return own;
  }

 private:
  const Executor& body_;
  const size_t states_;
  const std::vector<ScanAxis> ins_;
  const std::vector<ScanAxis> outs_;
};

// Opset 8's Scan has a leading input for lengths, and a leading batch axis on all the others.
class BatchedScan final : public NodeRunner {
 public:
  BatchedScan(const Executor& body, size_t batched_inputs, std::unique_ptr<const Scan> scan)
      : body_(body), batched_inputs_(batched_inputs), scan_(std::move(scan)) {}

  absl::Status Run(Operands inputs, std::span<OwnedTensor> outputs,
                   const CallContext& context) const override {
    const Operands batched = inputs.subspan(1, batched_inputs_);
    for (const OwnedTensor* input : batched) {
      if (input->shape.empty() || input->shape[0] == 0 || input->shape[0] != batched[0]->shape[0]) {
        return InvalidArgument("its inputs must all start with one batch axis that is not empty");
      }
    }
    std::vector<Tensors> slices(outputs.size());
    std::vector<const OwnedTensor*> operands(inputs.begin() + 1, inputs.end());
    Tensors row(batched.size());
    for (int64_t index = 0; index < batched[0]->shape[0]; ++index) {
      for (size_t i = 0; i < row.size(); ++i) {
        row[i] = SliceAt(*batched[i], 0, index);
        operands[i] = &row[i];
      }
      SUBJIT_RETURN_IF_ERROR(scan_->Run(operands, outputs, context));
      for (size_t i = 0; i < outputs.size(); ++i) slices[i].push_back(std::move(outputs[i]));
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      SUBJIT_ASSIGN_OR_RETURN(outputs[i], Stack(slices[i], 0, OutputOf(body_, i), context.stream));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<InferredValues> InferShapes(const InferredValues& /*inputs*/,
                                             FollowBody follow) const override {
    SUBJIT_RETURN_IF_ERROR(follow(body_, InferredValues(batched_inputs_)).status());
    return InferredValues();
  }

 private:
  const Executor& body_;
  const size_t batched_inputs_;
  const std::unique_ptr<const Scan> scan_;
};

}  // namespace

absl::StatusOr<const Executor*> FindBody(const GraphNode& node, const Executor::Bodies& bodies,
                                         const char* name, int64_t inputs, int64_t outputs) {
  const auto found = bodies.find(name);
  if (found == bodies.end()) return InvalidArgument("it has no graph attribute \"", name, "\"");
  const Graph& body = found->second->graph();
  const int64_t own_inputs = std::ssize(body.inputs) - CaptureCount(node);
  if (own_inputs == inputs && std::ssize(body.outputs) >= outputs) return found->second.get();
  return InvalidArgument("its ", name, " has ", own_inputs, " inputs and ", body.outputs.size(),
                         " outputs, but needs ", inputs, " and ", outputs);
}

absl::Status RequireInputsFrom(const GraphNode& node, int64_t first) {
  for (int64_t i = first; i < std::ssize(node.inputs); ++i) {
    if (node.inputs[i] == kNoValue) return InvalidArgument("input ", i, " cannot be left out");
  }
  return absl::OkStatus();
}

MaybeRunner MakeIf(const GraphNode& node, const Executor::Bodies& bodies) {
  SUBJIT_RETURN_IF_ERROR(RequireInputsFrom(node, 0));
  const int64_t outputs = std::ssize(node.outputs);
  SUBJIT_ASSIGN_OR_RETURN(const Executor* then_branch,
                          FindBody(node, bodies, "then_branch", 0, outputs));
  SUBJIT_ASSIGN_OR_RETURN(const Executor* else_branch,
                          FindBody(node, bodies, "else_branch", 0, outputs));
  return std::make_unique<const If>(*then_branch, *else_branch);
}

MaybeRunner MakeLoop(const GraphNode& node, const Executor::Bodies& bodies) {
  SUBJIT_RETURN_IF_ERROR(RequireInputsFrom(node, 2));
  const int64_t carried = OwnInputCount(node) - 2;
  SUBJIT_ASSIGN_OR_RETURN(const Executor* body,
                          FindBody(node, bodies, "body", 2 + carried,
                                   1 + std::max<int64_t>(carried, std::ssize(node.outputs))));
  return std::make_unique<const Loop>(*body, carried);
}

MaybeRunner MakeScan(const GraphNode& node, const Executor::Bodies& bodies) {
  const bool is_batched = node.opset < 9;
  if (is_batched && node.inputs[0] != kNoValue) {
    return Unimplemented("sequence_lens is not supported; convert the model to opset 9");
  }
  SUBJIT_RETURN_IF_ERROR(RequireInputsFrom(node, is_batched ? 1 : 0));
  const int64_t inputs = OwnInputCount(node) - (is_batched ? 1 : 0);
  SUBJIT_ASSIGN_OR_RETURN(const int64_t sequences,
                          AttributeOr<int64_t>(node, "num_scan_inputs", 0));
  if (sequences < 1 || sequences > inputs) {
    return InvalidArgument("num_scan_inputs is ", sequences, ", but must be from 1 to ", inputs);
  }
  const int64_t states = inputs - sequences;
  SUBJIT_ASSIGN_OR_RETURN(
      const Executor* body,
      FindBody(node, bodies, "body", inputs, std::max<int64_t>(states, std::ssize(node.outputs))));
  SUBJIT_ASSIGN_OR_RETURN(
      std::vector<ScanAxis> ins,
      ReadScanAxes(node, "scan_input_axes", is_batched ? "directions" : "scan_input_directions",
                   sequences));
  SUBJIT_ASSIGN_OR_RETURN(std::vector<ScanAxis> outs,
                          ReadScanAxes(node, "scan_output_axes", "scan_output_directions",
                                       body->graph().outputs.size() - states));
  auto scan = std::make_unique<const Scan>(*body, states, std::move(ins), std::move(outs));
  if (is_batched) return std::make_unique<const BatchedScan>(*body, inputs, std::move(scan));
  return scan;
}

}  // namespace subjit::host
