// Rewrites a contraction for its register tiles: packs its panels, and copies its rows.

#include <algorithm>
#include <optional>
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
// [batch..., panel, inner axes..., column], and leaves a Load of them in its place. Only the first
// `inner_rank` inner axes are there.
Dispatch PackPanels(Dispatch& dispatch, NodeId operand, int inner_rank, TileSchedule& schedule,
                    kernel::Plan& plan) {
  Kernel& kernel = dispatch.kernel;
  std::vector<int> axes;
  for (int axis : schedule.batch_axes) {
    if ((AxesOf(kernel, operand) & kernel::AxisBit(axis)) != 0) axes.push_back(axis);
  }
  const int panel = static_cast<int>(axes.size());
  axes.push_back(schedule.lane_axis);
  for (int i = 0; i < inner_rank; ++i) axes.push_back(kernel.outer_rank + i);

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

// A Load whose elements already lie in words, as a Load of those.
std::optional<Index> IndexOfWords(const Kernel& kernel, const Node& load, int count) {
  Index index = load.index;
  const auto divide = [&](Dim& size) {
    const bool divides = size.IsMultipleOf(count);
    size = FloorDiv(size, count);
    return divides;
  };
  if (IsPrologue(load) || count * SizeOf(load.dtype) != 4 || !index.strides.back().Is(1) ||
      !kernel.extents.back().IsMultipleOf(count)) {
    return std::nullopt;
  }
  index.strides.back() = count;
  const bool fits = divide(index.offset) && std::ranges::all_of(index.strides, divide);
  return fits ? std::optional(index) : std::nullopt;
}

// Word i along the last axis has `count` elements of `operand`, from i * count on, and zeros past
// the end. Of bytes that have fewer than 8 bits, each four take the next bits of its four bytes.
NodeId MakeWord(const Dispatch& dispatch, NodeId operand, const TileSchedule& schedule,
                kernel::Builder& builder, std::vector<kernel::BufferId>& buffers) {
  constexpr DType kWord = DType::kUInt32;
  const Kernel& kernel = dispatch.kernel;
  const int count = schedule.elements_per_word();
  if (const std::optional<Index> index = IndexOfWords(kernel, kernel[operand], count)) {
    buffers.push_back(dispatch.buffers[kernel[operand].buffer]);
    return builder.Load(builder.AddBuffer({.dtype = kWord}), *index);
  }
  const auto apply = [&](Fn fn, NodeId x, NodeId y) { return builder.Apply(fn, kWord, {x, y}); };
  const auto number = [&](int value) { return builder.Constant(kWord, value); };
  const auto cast = [&](DType to, NodeId x) { return builder.Apply(Fn::kCast, to, {x}); };
  std::vector<Index> positions;
  for (int axis = 0; axis < kernel.rank(); ++axis) positions.push_back(builder.Axis(axis));
  NodeId word = kernel::kNoNode;
  for (int i = 0; i < count; ++i) {
    positions.back() = builder.Axis(kernel.rank() - 1) * count + i;
    const NodeId inside = kernel.extents.back().IsMultipleOf(schedule.unroll)
                              ? kernel::kNoNode
                              : builder.Below(positions.back(), kernel.extents.back());
    NodeId bits = Recompute(dispatch, operand, builder, positions, inside, buffers);
    if (IsByte(kernel[operand].dtype)) {
      bits = apply(Fn::kShl, cast(kWord, cast(DType::kUInt8, bits)),
                   number(i % 4 * 8 + i / 4 * (32 / count)));
    } else {
      bits = builder.Apply(Fn::kBitcast, kWord, {cast(DType::kFloat32, bits)});
      if (i == 0) bits = apply(Fn::kShr, bits, number(16));
    }
    if (inside != kernel::kNoNode)
      bits = builder.Apply(Fn::kSelect, kWord, {inside, bits, number(0)});
    word = i == 0 ? bits : apply(Fn::kOr, word, bits);
  }
  return schedule.words == Words::kShorts ? cast(DType::kUInt16, word) : word;
}

// PackPanels, with a word in the place of each element. The strides that it leaves count in the
// operand's dtype, and hold at the first element of each word.
Dispatch PackWords(Dispatch& dispatch, NodeId operand, TileSchedule& schedule, kernel::Plan& plan) {
  Kernel& kernel = dispatch.kernel;
  Dims extents = kernel.extents;
  const int count = schedule.elements_per_word();
  extents.back() = CeilDiv(extents.back(), schedule.unroll) * (schedule.unroll / count);
  kernel::Builder builder(kernel.kind, extents, kernel.outer_rank);
  Dispatch words = {.sources = dispatch.sources};
  const NodeId word = MakeWord(dispatch, operand, schedule, builder, words.buffers);
  words.kernel = std::move(builder).Finish();
  Dispatch pack = PackPanels(words, word, kernel.rank() - kernel.outer_rank, schedule, plan);

  const DType dtype = kernel[operand].dtype;
  const int per_word = SizeOf(words.kernel[word].dtype) / SizeOf(dtype);
  Index index = words.kernel[word].index * per_word;
  index.strides[schedule.lane_axis] = 1;
  index.strides.back() = FloorDiv(index.strides.back(), count);
  schedule.panel_stride *= per_word;
  kernel.nodes[operand] = {.op = kernel::Op::kLoad,
                           .dtype = dtype,
                           .buffer = static_cast<int>(dispatch.buffers.size()),
                           .index = index};
  kernel.buffers.push_back({.dtype = dtype});
  dispatch.buffers.push_back(words.buffers.back());
  return pack;
}

// Lets each row end with a whole word.
void RoundUpDepth(Dispatch& dispatch, NodeId rows, int count, kernel::Plan& plan) {
  Dim& depth = dispatch.kernel.extents.back();
  if (depth.IsMultipleOf(count)) return;
  depth = CeilDiv(depth, count) * count;
  plan.buffers[dispatch.buffers[dispatch.kernel[rows].buffer]].bytes += count;
}

// Makes the dispatch that copies the whole buffer of `rows` as int16, so that windows may overlap.
Dispatch WidenRows(Dispatch& dispatch, NodeId rows, kernel::Plan& plan) {
  Node& load = dispatch.kernel.nodes[rows];
  Dispatch flat = {.buffers = {dispatch.buffers[load.buffer]}, .sources = dispatch.sources};
  kernel::Builder builder(kernel::Kind::kMap, {plan.buffers[flat.buffers[0]].bytes}, 1);
  const NodeId byte = builder.Load(builder.AddBuffer({.dtype = load.dtype}), builder.Axis(0));
  const NodeId wide = builder.Apply(Fn::kCast, DType::kInt16, {byte});
  flat.kernel = std::move(builder).Finish();
  Dispatch copy = CopyWithAxisLast(flat, wide, 0, plan);
  load.dtype = DType::kInt16;
  load.buffer = static_cast<int>(dispatch.buffers.size());
  dispatch.kernel.buffers.push_back({.dtype = DType::kInt16});
  dispatch.buffers.push_back(flat.buffers.back());
  return copy;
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

// Steps within a panel stay constants, and so does the length of a block of scales.
void ShareAcrossSizes(Kernel& kernel, TileSchedule& schedule) {
  const Kernel baked = kernel;
  ParameterizeSizes(kernel, {schedule.lane_axis, schedule.fill_axis}, schedule.lanes);
  const Node& dot = kernel[FindDot(kernel)];
  const int first_baked = HasBlocks(dot) ? kernel.outer_rank + 1 : kernel.rank() - 1;
  for (int axis = first_baked; axis < kernel.rank() && schedule.fill_axis == kNoAxis; ++axis) {
    for (int side = HasBlocks(dot) ? 0 : 1; side < 2; ++side) {
      const NodeId id = dot.operands[side];
      kernel.nodes[id].index.strides[axis] = baked[id].index.strides[axis];
    }
    if (HasBlocks(dot)) kernel.extents[axis] = baked.extents[axis];
  }
  schedule.sums_bytes = schedule.sums_bytes.AsVarying();
  for (Dim& extent : schedule.unit_extents) extent = extent.AsVarying();
  schedule.panel_stride = schedule.panel_stride.AsVarying();
  if (!schedule.depth_block.Is(0)) schedule.depth_block = schedule.depth_block.AsVarying();
}

// Makes the long rows of a copied matrix an odd number of cache lines apart, so that those of a
// tile lie in different sets.
void SpreadRows(Dispatch& copy, kernel::Node& reader, kernel::Plan& plan) {
  constexpr int64_t kLongRow = 256;
  const Dims& extents = copy.kernel.extents;
  kernel::Node& store = copy.kernel.nodes.back();
  Dims& strides = reader.index.strides;
  const auto is_walked = [](Dim stride) { return !stride.Is(0); };
  if (extents.size() != 2 || std::ranges::count_if(strides, is_walked) != 2 ||
      extents[1].typical() < kLongRow)
    return;
  const int line = kCacheLineBytes / SizeOf(store.dtype);
  const Dim pitch = CeilDiv(extents[1], 2 * line) * (2 * line) + line;
  store.index.strides[0] = *std::ranges::find_if(strides, is_walked) = pitch;
  plan.buffers[copy.buffers[store.buffer]].bytes = extents[0] * pitch * SizeOf(store.dtype);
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
  for (size_t i = kernel::kColumnScale; i < operands.size(); ++i) {
    if (kernel[operands[i]].op != kernel::Op::kConstant)
      applied.copies.push_back(PackPanels(dispatch, operands[i], 1, schedule, plan));
  }
  if (config.pack_panels) {
    const int inner_rank = kernel.rank() - kernel.outer_rank;
    applied.copies.push_back(schedule.words == Words::kNone
                                 ? PackPanels(dispatch, operands[1], inner_rank, schedule, plan)
                                 : PackWords(dispatch, operands[1], schedule, plan));
  }
  if (config.copy_rows) {
    applied.copies.push_back(CopyWithAxisLast(dispatch, operands[0], kernel.rank() - 1, plan));
    if (schedule.words == Words::kNone)
      SpreadRows(applied.copies.back(), kernel.nodes[operands[0]], plan);
  }
  if (schedule.words != Words::kNone) RoundUpDepth(dispatch, operands[0], schedule.unroll, plan);
  if (schedule.words == Words::kShorts)
    applied.copies.push_back(WidenRows(dispatch, operands[0], plan));
  RemoveDeadNodes(kernel);
  RemoveDeadBuffers(dispatch);
  schedule.fetched = FindFetched(machine, config.fetch_epilogue, dispatch, schedule, plan);
  // With one axis of rows, finding a row takes no division, and no size is worth baking.
  if (schedule.row_axes.size() <= 1) ShareAcrossSizes(kernel, schedule);
  return applied;
}

}  // namespace subjit::cpu
