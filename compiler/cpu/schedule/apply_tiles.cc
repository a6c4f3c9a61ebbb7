// Rewrites a contraction for its register tiles: packs its panels, and copies its rows.

#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/cpu/schedule/schedulers.h"
#include "compiler/kernel/analysis.h"
#include "compiler/kernel/copies.h"
#include "compiler/kernel/gemm.h"
#include "compiler/kernel/simplify.h"

namespace subjit::cpu {
namespace {

using kernel::Dispatch;
using kernel::Index;
using kernel::Kernel;
using kernel::Node;
using kernel::NodeId;

// Makes the dispatch that copies `operand` into padded panels, laid out as
// [batch..., panel, inner axes..., column], and leaves a Load of them in its place.
Dispatch PackPanels(Dispatch& dispatch, NodeId operand, TileSchedule& schedule,
                    kernel::Plan& plan) {
  Kernel& kernel = dispatch.kernel;
  std::vector<int> axes;
  for (int axis : schedule.batch_axes) {
    if ((AxesOf(kernel, operand) & kernel::AxisBit(axis)) != 0) axes.push_back(axis);
  }
  const int panel = static_cast<int>(axes.size());
  axes.push_back(schedule.lane_axis);
  for (int axis = kernel.outer_rank; axis < kernel.rank(); ++axis) axes.push_back(axis);

  const Dim columns = kernel.extents[schedule.lane_axis];
  Dims extents;
  for (int axis : axes) extents.push_back(kernel.extents[axis]);
  extents[panel] = CeilDiv(columns, schedule.panel_columns());
  extents.push_back(schedule.panel_columns());
  const Dims strides = DenseStrides(extents);

  kernel::Builder builder(kernel::Kind::kMap, extents, static_cast<int>(extents.size()));
  const Index column =
      builder.Axis(panel) * schedule.panel_columns() + builder.Axis(static_cast<int>(axes.size()));
  std::vector<Index> positions(kernel.rank());
  for (int i = 0; i < axes.size(); ++i) positions[axes[i]] = i == panel ? column : builder.Axis(i);
  const NodeId guard = columns.IsMultipleOf(schedule.panel_columns())
                           ? kernel::kNoNode
                           : builder.Below(column, columns);
  Dispatch pack = CopyOperand(dispatch, operand, std::move(builder), positions, guard, plan);
  for (int i = 0; i < axes.size(); ++i) {
    kernel.nodes[operand].index.strides[axes[i]] = i == panel ? 1 : strides[i];
  }
  schedule.panel_stride = strides[panel];
  return pack;
}

// The elements of a Load at 2i and 2i + 1 along the last axis, as one word at i.
NodeId LoadPair(kernel::Builder& builder, const Node& load) {
  const auto is_even = [](Dim size) { return size.IsMultipleOf(2); };
  const Dim step = load.index.strides.back();
  Index index = load.index;
  index.strides.back() *= 2;
  if (step.Is(1) && is_even(index.offset) && std::ranges::all_of(index.strides, is_even)) {
    index.offset = FloorDiv(index.offset, 2);
    for (Dim& stride : index.strides) stride = FloorDiv(stride, 2);
    return builder.Load(builder.AddBuffer({.dtype = DType::kUInt32}), index);
  }
  const int buffer = builder.AddBuffer({.dtype = load.dtype});
  const auto bits = [&](const Index& at) {
    const NodeId wide = builder.Apply(Fn::kCast, DType::kFloat32, {builder.Load(buffer, at)});
    return builder.Apply(Fn::kBitcast, DType::kUInt32, {wide});
  };
  const NodeId low =
      builder.Apply(Fn::kShr, DType::kUInt32, {bits(index), builder.Constant(DType::kUInt32, 16)});
  return builder.Apply(Fn::kOr, DType::kUInt32, {low, bits(index + step)});
}

// PackPanels, with a pair in the place of each element. The strides that it leaves count single
// elements, and hold at the first of each pair.
Dispatch PackPairs(Dispatch& dispatch, NodeId operand, TileSchedule& schedule, kernel::Plan& plan) {
  Kernel& kernel = dispatch.kernel;
  Node& load = kernel.nodes[operand];
  Dims extents = kernel.extents;
  extents.back() = FloorDiv(extents.back(), 2);
  kernel::Builder builder(kernel.kind, extents, kernel.outer_rank);
  const NodeId pair = LoadPair(builder, load);
  Dispatch halved = {
      std::move(builder).Finish(), {dispatch.buffers[load.buffer]}, dispatch.sources};
  Dispatch pack = PackPanels(halved, pair, schedule, plan);

  load.index = halved.kernel[pair].index;
  for (int axis = 0; axis + 1 < kernel.rank(); ++axis) {
    if (axis != schedule.lane_axis) load.index.strides[axis] *= 2;
  }
  schedule.panel_stride *= 2;
  load.buffer = static_cast<int>(dispatch.buffers.size());
  kernel.buffers.push_back({.dtype = load.dtype});
  dispatch.buffers.push_back(halved.buffers.back());
  return pack;
}

std::vector<NodeId> FindFetched(const Machine& machine, bool always, const Dispatch& dispatch,
                                const TileSchedule& schedule, const kernel::Plan& plan) {
  std::vector<NodeId> fetched;
  for (NodeId id = 0; id < dispatch.kernel.size(); ++id) {
    const Node& node = dispatch.kernel[id];
    if ((node.op != kernel::Op::kLoad && node.op != kernel::Op::kStore) ||
        !node.index.terms.empty() || !node.index.strides[schedule.lane_axis].Is(1)) {
      continue;
    }
    const auto moves = [&](int axis) { return !node.index.strides[axis].Is(0); };
    // A temporary was in use a moment ago, where an argument or an output may be in no cache.
    const kernel::PlanBuffer& buffer = plan.buffers[dispatch.buffers[node.buffer]];
    const bool is_warm = buffer.role == kernel::PlanBuffer::Role::kTemporary;
    if (std::ranges::any_of(schedule.row_axes, moves) &&
        (always || Nominal(buffer.bytes) > (is_warm ? machine.l3_bytes / 4 : machine.l2_bytes))) {
      fetched.push_back(id);
    }
  }
  return fetched;
}

void ShareAcrossSizes(Kernel& kernel, TileSchedule& schedule) {
  Dim& step = kernel.nodes[kernel[FindDot(kernel)].operands[1]].index.strides.back();
  const Dim baked_step = step;
  ParameterizeSizes(kernel, {schedule.lane_axis}, schedule.lanes);
  step = baked_step;
  for (Dim& extent : schedule.unit_extents) extent = extent.AsVarying();
  schedule.panel_stride = schedule.panel_stride.AsVarying();
  if (!schedule.depth_block.Is(0)) schedule.depth_block = schedule.depth_block.AsVarying();
}

}  // namespace

Applied ApplyTiles(const Machine& machine, const Config& config, Dispatch& dispatch,
                   kernel::Plan& plan) {
  Kernel& kernel = dispatch.kernel;
  Applied applied = {config.schedule};
  auto& schedule = std::get<TileSchedule>(applied.schedule);
  auto& operands = kernel.nodes[FindDot(kernel)].operands;
  if (config.swap_operands) std::swap(operands[0], operands[1]);
  schedule.panel_stride = schedule.panel_columns();
  if (config.pack_panels) {
    const auto pack = schedule.pairs == Pairs::kNone ? PackPanels : PackPairs;
    applied.copies.push_back(pack(dispatch, operands[1], schedule, plan));
  }
  if (config.copy_rows) {
    applied.copies.push_back(CopyWithAxisLast(dispatch, operands[0], kernel.rank() - 1, plan));
  }
  RemoveDeadNodes(kernel);
  RemoveDeadBuffers(dispatch);
  schedule.fetched = FindFetched(machine, config.fetch_epilogue, dispatch, schedule, plan);
  // With one axis of rows, finding a row takes no division, and no size is worth baking.
  if (schedule.row_axes.size() <= 1) ShareAcrossSizes(kernel, schedule);
  return applied;
}

}  // namespace subjit::cpu
