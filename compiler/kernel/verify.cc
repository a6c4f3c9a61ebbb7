#include "compiler/kernel/verify.h"

#include <algorithm>
#include <vector>

#include "compiler/kernel/analysis.h"
#include "compiler/kernel/gemm.h"
#include "support/status.h"

namespace subjit::kernel {
namespace {

using Role = PlanBuffer::Role;

// What is wrong, or null.
using Complaint = const char*;

bool IsAccess(const Node& node) { return node.op == Op::kLoad || node.op == Op::kStore; }

size_t Arity(const Node& node) {
  if (node.op == Op::kApply) return Info(*node.fn).arity;
  if (node.op == Op::kDot) return HasBlocks(node) ? kBlockOperands : 2;
  if (node.op == Op::kAttend)
    return std::clamp<size_t>(node.operands.size(), ir::Attention::kFactors + 1,
                              ir::Attention::kFactors + 2);
  if (node.op == Op::kRowState || Sorts(node)) return 1;
  if (node.op == Op::kFault) return 2;
  return node.op == Op::kReduce || node.op == Op::kScan || node.op == Op::kStore ? 1 : 0;
}

Complaint CheckNode(const Kernel& kernel, NodeId id) {
  const Node& node = kernel[id];
  const bool needs_fn = node.op == Op::kApply || node.op == Op::kReduce || node.op == Op::kScan;
  if (needs_fn && !node.fn) return "it has no function";
  if (node.operands.size() != Arity(node)) return "the number of operands is wrong";
  for (const NodeId input : Inputs(node)) {
    if (input < 0 || input >= id) return "it reads a later node";
  }
  if (node.guard != kNoNode && kernel[node.guard].dtype != DType::kBool)
    return "its guard is no bool";
  for (const Index::Term& term : node.index.terms) {
    if (kernel[term.node].dtype != DType::kInt64) return "a term of its index is no int64";
  }
  if ((IsAccess(node) || node.op == Op::kIndex) && node.index.strides.size() != kernel.rank()) {
    return "its index does not have one stride per axis";
  }
  if (node.op == Op::kScan && kernel.kind != Kind::kSerial) return "a scan needs a serial kernel";
  if (Sorts(node) && kernel.kind != Kind::kSort) return "this kind of kernel cannot sort";
  if (Accumulates(node) && kernel.kind != Kind::kReduce && kernel.kind != Kind::kContraction &&
      kernel.kind != Kind::kAttention) {
    return "this kind of kernel cannot reduce";
  }
  if (node.op != Op::kFault && !IsAccess(node)) return nullptr;
  if (node.buffer < 0 || node.buffer >= std::ssize(kernel.buffers)) return "it has no buffer";
  const Buffer& buffer = kernel.buffers[node.buffer];
  if (buffer.dtype != node.dtype) return "its buffer has another dtype";
  return node.op == Op::kLoad || buffer.written ? nullptr : "its buffer is read-only";
}

Complaint CheckContraction(const Kernel& kernel) {
  const NodeId dot = FindDot(kernel);
  const auto is_stray = [&](const Node& node) {
    return Accumulates(node) &&
           (node.op != Op::kDot || node.operands[0] != kernel[dot].operands[0]);
  };
  if (dot == kernel.size() || std::ranges::any_of(kernel.nodes, is_stray)) {
    return "a contraction has one Dot, or Dots of one left operand, and no Reduce";
  }
  for (const NodeId id : Expression(kernel, FindDot(kernel))) {
    if (!kernel[id].index.terms.empty()) return "the index of an operand depends on data";
  }
  const Analysis analysis(kernel);
  for (NodeId id = 0; id < kernel.size(); ++id) {
    if (kernel[id].op == Op::kStore && analysis.DependsOnInner(id)) {
      return "the epilogue depends on an inner axis";
    }
  }
  return nullptr;
}

absl::Status CheckBounds(const Kernel& kernel, const Dispatch& dispatch, const Plan& plan) {
  for (NodeId id = 0; id < kernel.size(); ++id) {
    const Node& node = kernel[id];
    if (!IsAccess(node) || node.guard != kNoNode || !node.index.terms.empty()) {
      continue;
    }
    Dim low = node.index.offset;
    Dim high = low;
    for (int axis = 0; axis < kernel.rank(); ++axis) {
      const Dim stride = node.index.strides[axis];
      (stride < 0 ? low : high) += stride * (kernel.extents[axis] - 1);
    }
    const Dim bytes = plan.buffers[dispatch.buffers[node.buffer]].bytes;
    if (low < 0 || (high + 1) * SizeOf(node.dtype) > bytes) {
      return InvalidArgument("node ", id, " reaches outside its buffer");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckDispatch(const Dispatch& dispatch, const Plan& plan,
                           std::vector<bool>& is_ready) {
  if (dispatch.buffers.size() != dispatch.kernel.buffers.size()) {
    return InvalidArgument("it does not bind each buffer of its kernel");
  }
  for (size_t slot = 0; slot < dispatch.buffers.size(); ++slot) {
    const BufferId id = dispatch.buffers[slot];
    if (id < 0 || id >= std::ssize(plan.buffers))
      return InvalidArgument("there is no buffer #", id);
    const BufferId whole = plan.WholeOf(id);
    const Role role = plan.buffers[whole].role;
    const bool is_given = role == Role::kArgument || role == Role::kLiteral;
    if (dispatch.kernel.buffers[slot].written) {
      if (is_given) return InvalidArgument("it writes #", id, ", which is read-only");
      is_ready[whole] = true;
    } else if (!is_given && !is_ready[whole] && dispatch.callee == nullptr) {
      return InvalidArgument("it reads #", id, " before anything writes it");
    }
  }
  if (dispatch.callee != nullptr) return absl::OkStatus();
  for (const Kernel& part : dispatch.parts) {
    SUBJIT_RETURN_IF_ERROR(Verify(part));
    SUBJIT_RETURN_IF_ERROR(CheckBounds(part, dispatch, plan));
  }
  SUBJIT_RETURN_IF_ERROR(Verify(dispatch.kernel));
  return CheckBounds(dispatch.kernel, dispatch, plan);
}

}  // namespace

absl::Status Verify(const Kernel& kernel) {
  if (kernel.outer_rank < 0 || kernel.outer_rank > kernel.rank() ||
      (kernel.kind == Kind::kMap && kernel.outer_rank != kernel.rank())) {
    return InvalidArgument("it has the wrong number of outer axes");
  }
  if (std::ranges::any_of(kernel.extents, [](Dim extent) { return extent < 1; })) {
    return InvalidArgument("an axis is empty");
  }
  if (kernel.buffers.size() > kMaxBuffers) return InvalidArgument("it has too many buffers");
  for (NodeId id = 0; id < kernel.size(); ++id) {
    if (const Complaint complaint = CheckNode(kernel, id))
      return InvalidArgument("node ", id, ": ", complaint);
  }
  const Complaint complaint =
      kernel.kind == Kind::kContraction ? CheckContraction(kernel) : nullptr;
  return complaint == nullptr ? absl::OkStatus() : InvalidArgument(complaint);
}

absl::Status Verify(const Plan& plan) {
  std::vector<bool> is_ready;
  for (const PlanBuffer& buffer : plan.buffers) {
    is_ready.push_back(buffer.role == Role::kOutput &&
                       std::ranges::any_of(plan.aliases, [&](const Alias& alias) {
                         return alias.starts_as_argument && alias.output == buffer.position;
                       }));
  }
  for (size_t i = 0; i < plan.dispatches.size(); ++i) {
    SUBJIT_RETURN_IF_ERROR(
        Annotate(CheckDispatch(plan.dispatches[i], plan, is_ready), absl::StrCat("dispatch ", i)));
  }
  for (size_t id = 0; id < plan.buffers.size(); ++id) {
    if (plan.buffers[id].role == Role::kOutput && !is_ready[id]) {
      return InvalidArgument("nothing writes the output #", id);
    }
  }
  return absl::OkStatus();
}

}  // namespace subjit::kernel
