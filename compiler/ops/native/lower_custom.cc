#include "compiler/ops/native/lower_custom.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"

namespace subjit::ops {
namespace {

// What both vendors' GPUs can launch.
constexpr std::array<int64_t, 3> kLargestGrid = {INT32_MAX, 65535, 65535};
constexpr std::array<int64_t, 3> kLargestBlock = {1024, 1024, 64};
constexpr int64_t kMostThreads = 1024;
constexpr size_t kMostScalars = 64;

bool NamesAKernel(const std::string& text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_:<>,- ", c);
  });
}

absl::Status CheckPlan(const CustomPlan& plan, const GraphNode& node) {
  if (plan.outputs.size() != node.outputs.size()) {
    return InvalidArgument("it has ", plan.outputs.size(), " outputs, but the node has ",
                           node.outputs.size());
  }
  for (const CustomPlan::Type& output : plan.outputs) {
    SUBJIT_RETURN_IF_ERROR(CheckedByteSize(output.dtype(), output.shape).status());
  }
  if (!NamesAKernel(plan.kernel)) {
    return InvalidArgument("its kernel is \"", absl::CHexEscape(plan.kernel),
                           "\"; expected a name such as scale or scale<float, 4>");
  }
  const auto fits = [](const auto& extents, int64_t least, const auto& most) {
    return std::ranges::min(extents) >= least &&
           std::ranges::equal(extents, most, std::less_equal());
  };
  if (!fits(plan.grid, 0, kLargestGrid)) {
    return InvalidArgument("its grid is ", absl::StrJoin(plan.grid, "x"), "; expected 0 to ",
                           absl::StrJoin(kLargestGrid, "x"), " blocks");
  }
  if (!fits(plan.block, 1, kLargestBlock) || ElementCount(plan.block) > kMostThreads) {
    return InvalidArgument("its block is ", absl::StrJoin(plan.block, "x"), "; expected 1 to ",
                           kMostThreads, " threads, within ", absl::StrJoin(kLargestBlock, "x"));
  }
  if (plan.shared_bytes < 0) return InvalidArgument("its shared memory has a negative size");
  if (plan.scalars.size() > kMostScalars) {
    return InvalidArgument("it has ", plan.scalars.size(), " scalars, and the limit is ",
                           kMostScalars);
  }
  return absl::OkStatus();
}

// The host says nothing of which extents vary, so one is taken to be an equal extent of an input,
// at the same axis if there is one. A wrong guess costs only a compile.
Dim GuessDim(int64_t extent, int axis, std::span<const Value> inputs) {
  for (const Value input : inputs) {
    if (input.dim(axis).value() == extent) return input.dim(axis);
  }
  bool any_varies = false;
  for (const Value input : inputs) {
    const auto* equal = std::ranges::find(input.dims(), extent, &Dim::value);
    if (equal != input.dims().end()) return *equal;
    any_varies |= AnyVaries(input.dims());
  }
  return any_varies ? Dim::Varying(extent) : extent;
}

}  // namespace

absl::Status LowerCustomOp(OpContext& op, int position, CustomPlans& plans) {
  const GraphNode& node = op.node();
  std::vector<Value> inputs;
  CustomCall call;
  for (int i = 0; i < op.input_count(); ++i) {
    if (!op.HasInput(i)) return InvalidArgument("input ", i, " cannot be left out");
    const Value input = inputs.emplace_back(op.Input(i));
    call.inputs.push_back({Info(input.dtype()).onnx_code, ToShape(input.dims())});
  }

  // With its plan and its source at hand, a node compiles where its op is not registered.
  const absl::StatusOr<const CustomOp*> registered = FindCustomOp(node);
  if (!plans.contains(position)) {
    SUBJIT_RETURN_IF_ERROR(registered.status());
    SUBJIT_ASSIGN_OR_RETURN(plans[position], (*registered)->plan(node, call.inputs));
  }
  call.plan = plans[position];
  SUBJIT_RETURN_IF_ERROR(Annotate(CheckPlan(call.plan, node), "the op's plan is wrong"));

  const auto callee = std::make_shared<ir::Callee>();
  callee->source = registered.ok() ? (*registered)->source : op.String(kSourceAttribute);
  callee->file = registered.ok() ? (*registered)->file : node.op_type + ".cu";
  callee->evaluate = [node](std::span<const Tensor> operands, std::span<const Tensor> results) {
    SUBJIT_ASSIGN_OR_RETURN(const CustomOp* found, FindHostFunction(node));
    return found->host(node, operands, results);
  };
  for (const CustomPlan::Type& output : call.plan.outputs) {
    ir::Type& type = callee->results.emplace_back(ir::Type{output.dtype()});
    for (const int64_t extent : output.shape) {
      type.dims.push_back(extent <= 1 ? extent : GuessDim(extent, type.rank(), inputs));
    }
  }
  callee->routine = std::move(call);
  const std::vector<Value> results = op.builder().AddCall(callee, inputs);
  for (int i = 0; i < op.output_count(); ++i) op.SetOutput(i, results[i]);
  return absl::OkStatus();
}

}  // namespace subjit::ops
