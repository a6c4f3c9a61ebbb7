#include "compiler/cpu/schedule/attention.h"

#include <algorithm>
#include <span>
#include <utility>

#include "compiler/cpu/schedule/schedulers.h"
#include "compiler/kernel/attention.h"

namespace subjit::cpu {
namespace {

using kernel::Choices;
using kernel::Kernel;
using Array = AttentionScratch::Array;

constexpr int kElementBytes = 4;
constexpr int64_t kLine = kCacheLineBytes / kElementBytes;  // Also the most lanes of any target.

int64_t RoundUp(int64_t size, int64_t multiple) {
  return CeilDiv(size, multiple).value() * multiple;
}

Array Take(AttentionScratch& scratch, int64_t lines, int64_t pitch) {
  return {std::exchange(scratch.size, scratch.size + RoundUp(lines * pitch, kLine)), pitch};
}

// An odd number of cache lines, so that a column spreads over the cache's sets.
int64_t Pitch(int64_t width) { return RoundUp(width, kLine) | kLine; }

void TakeRowState(AttentionScratch& scratch, int lines, int width) {
  for (Array* array : {&scratch.first, &scratch.end, &scratch.plain_first, &scratch.plain_end,
                       &scratch.maximum, &scratch.total, &scratch.shrink})
    *array = Take(scratch, lines, width);
}

double Cycles(const Target& target, const Kernel& kernel, const kernel::Attention& parts) {
  double pairs = 1;
  for (int axis = 0; axis <= parts.key_axis; ++axis)
    pairs *= static_cast<double>(kernel.extents[axis].typical());
  int64_t terms = 0;
  for (int axis = parts.column_axis(); axis < kernel.rank(); ++axis)
    terms += kernel.extents[axis].value();
  return pairs * static_cast<double>(terms * kElementBytes) / (2 * target.vector_bytes);
}

AttentionRows ChooseRows(const Target& target, const Kernel& kernel, const kernel::Attention& parts,
                         Choices& choices) {
  constexpr int kMostRows = 4;
  const std::span<const Dim> extents = std::span(kernel.extents).first(parts.key_axis);
  const Dim rows = Product(extents.subspan(kernel.outer_rank));
  const int64_t groups = CeilDiv(rows.typical(), kMostRows).value();
  AttentionRows schedule = {
      .rows = choices.Among(static_cast<int>(CeilDiv(rows.typical(), groups).value()), {1, 3}),
      .unit_extents = Dims(extents.begin(), extents.begin() + kernel.outer_rank)};
  // Eight sums hide the latency of a multiply-add.
  schedule.vectors = schedule.rows > 2 && target.vector_registers < 32 ? 2 : 4;
  const int64_t vectors =
      kernel.extents[parts.column_axis()].value() * kElementBytes / target.vector_bytes;
  while (schedule.vectors > 1 && vectors % schedule.vectors != 0) schedule.vectors /= 2;
  schedule.unit_extents.push_back(CeilDiv(rows, schedule.rows));
  return schedule;
}

AttentionTiles ChooseTiles(const Target& target, const Kernel& kernel,
                           const kernel::Attention& parts, int lane_axis, Choices& choices) {
  constexpr int kMostRows = 192;  // They share the copy of a block.
  constexpr int64_t kManyUnits = 16;
  const int lanes = target.vector_bytes / kElementBytes;
  const Dim rows = kernel.extents[lane_axis];
  const bool is_wide =
      target.vector_registers >= 32 && choices.Either(!rows.varies() && rows > 6 * lanes);
  AttentionTiles schedule = {.lane_axis = lane_axis, .width = (is_wide ? 4 : 2) * lanes};
  for (int axis = 0; axis < parts.key_axis; ++axis) {
    if (axis != lane_axis) schedule.unit_extents.push_back(kernel.extents[axis]);
  }
  const int64_t tiles = CeilDiv(rows.typical(), schedule.width).value();
  const int64_t others = Product(schedule.unit_extents).typical();
  int64_t most = kMostRows / schedule.width;
  if (rows.varies()) {
    most /= 2;
  } else {
    most = std::min(most, std::max(others * tiles / kManyUnits, most / 4));
    most = CeilDiv(tiles, CeilDiv(tiles, std::max<int64_t>(most, 1))).value();
  }
  schedule.tiles = choices.Among(static_cast<int>(most), {1});
  schedule.keys = AttentionTiles::kHeight * choices.Among(16, {2});
  schedule.unit_extents.push_back(CeilDiv(rows, schedule.tiles * schedule.width));

  const kernel::Analysis analysis(kernel);
  for (const kernel::NodeId id : analysis.Needs(parts.PairNodes(), parts.dots)) {
    const kernel::Node& node = kernel[id];
    if (node.op == kernel::Op::kLoad && Inputs(node).empty() && analysis.DependsOn(id, lane_axis) &&
        node.index.strides[parts.key_axis].Is(1) &&
        (node.dtype == DType::kBool || ComputeType(node.dtype) == DType::kFloat32)) {
      schedule.transposed.push_back(id);
    }
  }
  return schedule;
}

}  // namespace

AttentionScratch ScratchOf(const Kernel& kernel, const AttentionTiles& schedule) {
  const kernel::Attention parts = AttentionOf(kernel);
  const int64_t columns = kernel.extents[parts.column_axis()].value();
  const int64_t keys = schedule.keys + AttentionTiles::kHeight;  // The last tile may overhang.
  int64_t widest = std::max(columns, keys);
  AttentionScratch scratch;
  for (int dot = 0; dot < parts.dots.size(); ++dot) {
    const int64_t depth = kernel.extents[parts.depth_axis(dot)].value();
    widest = std::max(widest, depth);
    scratch.queries.push_back(Take(scratch, schedule.tiles, RoundUp(depth, 4) * schedule.width));
    scratch.keys.push_back(Take(scratch, keys, Pitch(depth)));
    scratch.products.push_back(Take(scratch, keys, schedule.width));
  }
  for (size_t i = 0; i < schedule.transposed.size(); ++i)
    scratch.transposed.push_back(Take(scratch, keys, schedule.width));
  scratch.values = Take(scratch, keys, Pitch(columns));
  scratch.lines = Take(scratch, schedule.width, Pitch(widest));
  scratch.weights = scratch.products[0];
  scratch.sums = Take(scratch, schedule.tiles, RoundUp(columns, 4) * schedule.width);
  scratch.bounds = Take(scratch, schedule.tiles, 4);
  TakeRowState(scratch, schedule.tiles, schedule.width);
  return scratch;
}

AttentionScratch ScratchOf(const Kernel& kernel, const AttentionRows& schedule) {
  const kernel::Attention parts = AttentionOf(kernel);
  AttentionScratch scratch;
  for (int dot = 0; dot < parts.dots.size(); ++dot) {
    const int64_t depth = kernel.extents[parts.depth_axis(dot)].value();
    scratch.queries.push_back(Take(scratch, schedule.rows, RoundUp(depth, kLine)));
    scratch.products.push_back(Take(scratch, schedule.rows, AttentionRows::kKeys * kLine));
  }
  scratch.weights = Take(scratch, schedule.rows, AttentionRows::kKeys);
  scratch.sums =
      Take(scratch, schedule.rows,
           RoundUp(kernel.extents[parts.column_axis()].value(), schedule.vectors * kLine));
  TakeRowState(scratch, schedule.rows, 1);
  return scratch;
}

Config ChooseAttention(const Target& target, const Kernel& kernel, Choices& choices) {
  const kernel::Attention parts = AttentionOf(kernel);
  const auto finish = [&](auto schedule) -> Config {
    const kernel::VaryingGeometry geometry =
        SpreadUnits(schedule.unit_extents, Cycles(target, kernel, parts),
                    ScratchOf(kernel, schedule).size * kElementBytes);
    return {std::move(schedule), geometry};
  };
  int longest = kNoAxis;
  for (int axis = kernel.outer_rank; axis < parts.key_axis; ++axis) {
    if (longest == kNoAxis || kernel.extents[axis].typical() > kernel.extents[longest].typical())
      longest = axis;
  }
  // Streaming runs at about half the speed of a full tile, which has at least two vectors. Short
  // sequences keep the kernel of long ones.
  constexpr int64_t kFewKeys = 128;
  const auto has_few_rows = [&](Dim rows) {
    return (!rows.varies() || kernel.extents[parts.key_axis].typical() > kFewKeys) &&
           rows.typical() * kElementBytes <= target.vector_bytes;
  };
  if (longest != kNoAxis && !choices.Either(has_few_rows(kernel.extents[longest])))
    return finish(ChooseTiles(target, kernel, parts, longest, choices));
  return finish(ChooseRows(target, kernel, parts, choices));
}

}  // namespace subjit::cpu
