#include "compiler/program/work.h"

#include <span>
#include <vector>

#include "compiler/kernel/analysis.h"

namespace subjit {
namespace {

// Adds each buffer's traffic to `bytes`, and returns the operations.
Dim Count(const kernel::Kernel& kernel, std::span<Dim> bytes) {
  const kernel::Analysis analysis(kernel);
  Dim flops = 0;
  for (kernel::NodeId id = 0; id < kernel.size(); ++id) {
    const kernel::Node& node = kernel[id];
    kernel::AxisSet axes = analysis.axes(id);
    for (const kernel::NodeId operand : node.operands) axes |= analysis.axes(operand);
    if (Accumulates(node) && kernel.kind != kernel::Kind::kAttention) axes = ~kernel::AxisSet{0};
    Dim points = 1;
    for (int axis = 0; axis < kernel.rank(); ++axis) {
      if ((axes & kernel::AxisBit(axis)) != 0) points *= kernel.extents[axis];
    }
    if (node.buffer >= 0) bytes[node.buffer] += points * SizeOf(node.dtype);
    if (node.op == kernel::Op::kDot || node.op == kernel::Op::kAttend) flops += 2 * points;
    if (node.fn && IsFloat(node.dtype)) flops += points;
  }
  return flops;
}

}  // namespace

VaryingWork WorkOf(const kernel::Dispatch& dispatch, const kernel::Plan& plan) {
  std::vector<Dim> sizes;
  for (const kernel::BufferId id : dispatch.buffers) {
    sizes.push_back(plan.buffers[id].bytes);
  }
  VaryingWork work;
  std::vector<Dim> bytes(sizes.size());
  if (dispatch.callee == nullptr) {
    work.flops = Count(dispatch.kernel, bytes);
    for (const kernel::Kernel& part : dispatch.parts) work.flops += Count(part, bytes);
  } else {
    bytes = sizes;
    if (const auto* library = std::get_if<LibraryCall>(&dispatch.callee->routine)) {
      // A product's sizes start with its batch, m, n and k.
      const std::span<const Dim> extents = dispatch.callee->config_sizes;
      work.flops =
          extents.empty() ? static_cast<int64_t>(library->flops) : 2 * Product(extents.first(4));
      bytes.back() = 0;  // Its working memory.
    }
  }
  for (size_t i = 0; i < sizes.size(); ++i) work.bytes += Min(bytes[i], sizes[i]);
  return work;
}

}  // namespace subjit
