#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/gpu/passes/passes.h"
#include "compiler/gpu/schedule/contraction.h"
#include "compiler/gpu/schedule/gemv.h"
#include "compiler/gpu/schedule/schedulers.h"
#include "compiler/kernel/builder.h"
#include "compiler/kernel/copies.h"
#include "compiler/kernel/simplify.h"

namespace subjit::gpu {
namespace {

using kernel::BufferId;
using kernel::Dispatch;
using kernel::Index;
using kernel::Kernel;
using kernel::NodeId;

constexpr int kLanes = kGpuVectorBytes / 2;

Dim Padded(Dim length) { return CeilDiv(length, kLanes) * kLanes; }

// The axis that `operand` is contiguous along, if padding would let it be read in vectors.
int RaggedAxis(const Kernel& kernel, NodeId operand, int64_t shortest) {
  kernel::Gemm gemm = GemmOf(kernel);
  if (gemm.left != operand) gemm = gemm.Transposed();
  if (IsPrologue(kernel[operand]) || Extent(kernel, gemm.n).typical() < shortest) return kNoAxis;
  for (const ir::Axes* group : {&gemm.k, &gemm.m}) {
    if (group->size() != 1) continue;
    const int axis = group->front();
    if (kernel[operand].index.strides[axis].Is(1) && kernel.extents[axis].typical() >= shortest &&
        !HasAlignedRows(kernel, operand, axis, kLanes / 2)) {
      return axis;
    }
  }
  return kNoAxis;
}

// Moves the rows of a temporary apart, unless some access does not keep to rows of `length`.
bool SpreadRows(kernel::Plan& plan, BufferId buffer, Dim length) {
  Dim& bytes = plan.buffers[buffer].bytes;
  if (plan.buffers[buffer].role != kernel::PlanBuffer::Role::kTemporary || !Divides(length, bytes))
    return false;
  std::vector<std::pair<Index*, Index>> changes;
  for (Dispatch& user : plan.dispatches) {
    if (std::ranges::count(user.buffers, buffer) == 0) continue;
    if (user.callee != nullptr || user.kernel.kind == kernel::Kind::kAttention) return false;
    const kernel::Builder axes(user.kernel.kind, user.kernel.extents, user.kernel.outer_rank);
    for (kernel::Node& node : user.kernel.nodes) {
      if (node.buffer < 0 || user.buffers[node.buffer] != buffer) continue;
      const std::optional<kernel::Division> place = axes.DivideExactly(node.index, length);
      if (!place) return false;
      changes.emplace_back(&node.index, place->quotient * Padded(length) + place->remainder);
    }
  }
  for (auto& [index, spread] : changes) *index = std::move(spread);
  bytes = FloorDiv(bytes, length) * Padded(length);
  return true;
}

// Nothing if the copy would be far larger than its source, as one of overlapping windows is.
std::optional<Dispatch> CopyWithPaddedRows(Dispatch& reader, NodeId operand, int last,
                                           kernel::Plan& plan) {
  Kernel& kernel = reader.kernel;
  const kernel::Node& load = kernel[operand];
  if (reader.buffers.size() == kernel::kMaxBuffers ||
      ElementsRead(kernel, operand).typical() * SizeOf(load.dtype) >
          plan.buffers[reader.buffers[load.buffer]].bytes.typical()) {
    return std::nullopt;
  }
  std::vector<int> order;
  Dims extents;
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    if (axis == last || load.index.strides[axis].Is(0)) continue;
    order.push_back(axis);
    extents.push_back(kernel.extents[axis]);
  }
  order.push_back(last);
  extents.push_back(Padded(kernel.extents[last]));
  kernel::Builder builder(kernel::Kind::kMap, extents, static_cast<int>(extents.size()));
  std::vector<Index> positions(kernel.rank());
  for (int i = 0; i < order.size(); ++i) positions[order[i]] = builder.Axis(i);
  const NodeId guard = builder.InRange(positions[last], kernel.extents[last]);
  Dispatch copy = CopyOperand(reader, operand, std::move(builder), positions, guard, plan);
  const Dims strides = DenseStrides(extents);
  for (int i = 0; i < order.size(); ++i) kernel.nodes[operand].index.strides[order[i]] = strides[i];
  kernel::RemoveDeadBuffers(reader);
  return copy;
}

}  // namespace

void PadRows(const Target& target, int64_t shortest, int64_t fewest_products, kernel::Plan& plan) {
  for (size_t at = 0; at < plan.dispatches.size(); ++at) {
    for (int side = 0; side < 2; ++side) {
      Dispatch& dispatch = plan.dispatches[at];
      const Kernel& kernel = dispatch.kernel;
      if (!IsTiled(kernel) || !SuitsMatrixUnits(target, kernel) || IsGemv(target, kernel)) break;
      const NodeId operand = kernel[FindDot(kernel)].operands[side];
      const int axis = RaggedAxis(kernel, operand, shortest);
      if (axis == kNoAxis) continue;
      if (SpreadRows(plan, dispatch.buffers[kernel[operand].buffer], kernel.extents[axis]) &&
          HasAlignedRows(kernel, operand, axis, kLanes)) {
        continue;
      }
      if (!IsConstant(dispatch, operand, plan) &&
          Product(kernel.extents).typical() < fewest_products) {
        continue;
      }
      if (std::optional<Dispatch> copy = CopyWithPaddedRows(dispatch, operand, axis, plan))
        plan.dispatches.insert(plan.dispatches.begin() + static_cast<ptrdiff_t>(at++), *copy);
    }
  }
}

}  // namespace subjit::gpu
