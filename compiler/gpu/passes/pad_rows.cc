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
    if (user.callee != nullptr || user.kernel.kind == kernel::Kind::kAttention ||
        user.kernel.kind == kernel::Kind::kSort)
      return false;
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

// Not if the copy would be far larger than its source, as one of overlapping windows is.
bool MayCopy(const Dispatch& reader, NodeId operand, const kernel::Plan& plan) {
  const kernel::Node& load = reader.kernel[operand];
  return reader.buffers.size() < kernel::kMaxBuffers &&
         ElementsRead(reader.kernel, operand).typical() * SizeOf(load.dtype) <=
             plan.buffers[reader.buffers[load.buffer]].bytes.typical();
}

}  // namespace

Dispatch CopyWithPaddedRows(Dispatch& reader, NodeId operand, Axes row, kernel::Plan& plan) {
  Kernel& kernel = reader.kernel;
  const kernel::AxisSet moving = AxesOf(kernel, operand) & ~row.set();
  const Dim length = PointCount(kernel, row);
  const int lanes = kGpuVectorBytes / SizeOf(kernel[operand].dtype);
  // A row with no padding keeps its axes, so that nothing is divided.
  const bool is_padded = !length.IsMultipleOf(lanes);
  std::vector<int> order;
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    if ((moving & kernel::AxisBit(axis)) != 0) order.push_back(axis);
  }
  for (int axis = row.begin; axis < row.end && !is_padded; ++axis) order.push_back(axis);
  Dims extents;
  for (const int axis : order) extents.push_back(kernel.extents[axis]);
  if (is_padded) extents.push_back(CeilDiv(length, lanes) * lanes);
  kernel::Builder builder(kernel::Kind::kMap, extents, static_cast<int>(extents.size()));
  std::vector<Index> positions(kernel.rank());
  for (int i = 0; i < order.size(); ++i) positions[order[i]] = builder.Axis(i);
  NodeId guard = kernel::kNoNode;
  if (is_padded) {
    Index rest = builder.Axis(static_cast<int>(order.size()));
    guard = builder.InRange(rest, length);
    for (int axis = row.last(); axis > row.begin; --axis) {
      kernel::Division place = builder.Divide(rest, kernel.extents[axis]);
      positions[axis] = std::move(place.remainder);
      rest = std::move(place.quotient);
    }
    positions[row.begin] = std::move(rest);
  }
  Dispatch copy = CopyOperand(reader, operand, std::move(builder), positions, guard, plan);
  Dims& strides = kernel.nodes[operand].index.strides;
  const Dims dense = DenseStrides(extents);
  for (int i = 0; i < order.size(); ++i) strides[order[i]] = dense[i];
  for (int axis = row.begin; axis < row.end; ++axis)
    strides[axis] = PointCount(kernel, {axis + 1, row.end});
  kernel::RemoveDeadNodes(kernel);
  kernel::RemoveDeadBuffers(reader);
  return copy;
}

void PadRows(const Target& target, int64_t shortest, int64_t fewest_products, kernel::Plan& plan) {
  for (size_t at = 0; at < plan.dispatches.size(); ++at) {
    for (int side = 0; side < 2; ++side) {
      Dispatch& dispatch = plan.dispatches[at];
      const Kernel& kernel = dispatch.kernel;
      if (!IsTiled(kernel) || !SuitsMatrixUnits(target, kernel) || IsGemv(target, kernel) ||
          !IsNarrowFloat(kernel[kernel[FindDot(kernel)].operands[0]].dtype))
        break;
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
      if (!MayCopy(dispatch, operand, plan)) continue;
      Dispatch copy = CopyWithPaddedRows(dispatch, operand, {axis, axis + 1}, plan);
      plan.dispatches.insert(plan.dispatches.begin() + static_cast<ptrdiff_t>(at++),
                             std::move(copy));
    }
  }
}

}  // namespace subjit::gpu
