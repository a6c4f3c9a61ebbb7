#include "compiler/gpu/schedule/candidates.h"

#include <algorithm>
#include <array>
#include <limits>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "compiler/gpu/schedule/contraction.h"
#include "compiler/gpu/schedule/gemv.h"
#include "compiler/gpu/schedule/packed.h"
#include "compiler/gpu/schedule/schedulers.h"
#include "compiler/gpu/schedule/spread_updates.h"
#include "compiler/kernel/attention.h"

namespace subjit::gpu {
namespace {

using kernel::Choices;
using kernel::Joint;
using kernel::Kernel;
using kernel::Kind;

// Whether every position and offset fits in an int32. Terms are added in 64 bits regardless.
bool FitsIn32Bits(const Kernel& kernel) {
  constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();
  // Attention never flattens its last axes.
  const std::array groups = kernel.kind == Kind::kAttention
                                ? std::array{Axes{0, AttentionOf(kernel).key_axis}, Axes{}}
                                : std::array{OuterAxes(kernel), InnerAxes(kernel)};
  for (const Axes axes : groups) {
    if (!AtMost(PointCount(kernel, axes), kLargest)) return false;
  }
  return std::ranges::all_of(kernel.nodes, [&](const kernel::Node& node) {
    Dim reach = Max(node.index.offset, -node.index.offset);
    for (size_t axis = 0; axis < node.index.strides.size(); ++axis) {
      const Dim stride = node.index.strides[axis];
      reach += Max(stride, -stride) * (kernel.extents[axis] - 1);
    }
    return AtMost(reach, kLargest);
  });
}

Config Choose(const Target& target, const kernel::Dispatch& dispatch, const kernel::Plan& plan,
              Choices& choices) {
  const Kernel& kernel = dispatch.kernel;
  const std::vector<Kernel>& parts = dispatch.parts;
  if (kernel.kind == Kind::kAttention) return {ScheduleAttention(target, kernel, choices)};
  if (kernel.kind == Kind::kSort) return {ScheduleSort(kernel, choices)};
  if (IsPacked(kernel)) return {SchedulePackedTiling(target, dispatch, plan, choices)};
  if (dispatch.joint == Joint::kInterleaved)
    return {*ScheduleInterleaved(target, kernel, parts[0], choices)};
  if (dispatch.joint == Joint::kSideBySide) return {ScheduleSideBySide(dispatch)};
  if (dispatch.joint == Joint::kGemvs ||
      (IsGemv(target, kernel) && (Dots(kernel).size() > 1 || choices.Either(true)))) {
    return {ScheduleGemvs(target, dispatch, plan, choices)};
  }
  if (kernel.kind == Kind::kMap) return ScheduleMap(target, kernel, choices);
  if (kernel.kind == Kind::kSerial) return ScheduleSerial(target, kernel, choices);
  if (std::optional<Config> tiles = ScheduleWindows(target, kernel, choices)) return *tiles;
  if (!IsTiled(kernel)) return {ScheduleReduce(target, kernel, choices)};
  return {SuitsMatrixUnits(target, kernel) ? ScheduleMatrixTiling(target, kernel, parts, choices)
                                           : ScheduleTiling(target, kernel, choices)};
}

}  // namespace

std::string ToString(const Config& config) {
  return ToString(config.schedule) +
         (config.owners > 1 ? absl::StrCat(", ", config.owners, " owners") : "") +
         (config.windows.count > 1 ? absl::StrCat(", ", config.windows.count, " windows at once")
                                   : "");
}

Config ChooseConfig(const Target& target, const kernel::Dispatch& dispatch,
                    const kernel::Plan& plan, Choices& choices) {
  const bool fits =
      FitsIn32Bits(dispatch.kernel) && std::ranges::all_of(dispatch.parts, FitsIn32Bits);
  Config config = Choose(target, dispatch, plan, choices);
  config.schedule.wide = !fits || !AtMost(config.schedule.blocks, kMaxGrid);
  return config;
}

std::vector<Config> Candidates(const Target& target, const kernel::Dispatch& dispatch,
                               const kernel::Plan& plan, int limit) {
  std::vector<Config> configs = Choices::Enumerate(
      limit, [&](Choices& choices) { return ChooseConfig(target, dispatch, plan, choices); });
  // Wide indices are always legal and never faster, so one config of each strategy has them.
  absl::flat_hash_set<size_t> strategies;
  for (size_t i = 0, narrow = configs.size(); i < narrow && std::ssize(configs) < limit; ++i) {
    if (!configs[i].schedule.wide &&
        strategies.insert(configs[i].schedule.strategy.index()).second) {
      configs.emplace_back(Config(configs[i])).schedule.wide = true;
    }
  }
  return configs;
}

kernel::VaryingGeometry Apply(Config& config, Kernel& kernel) {
  MoveLast(kernel, config.transposed_axis, {0, kernel.rank() - 1});
  if (config.owners > 1) SpreadUpdates(kernel, config.owners);
  if (config.windows.count > 1) TileWindows(kernel, config.windows);
  Schedule& schedule = config.schedule;
  const kernel::VaryingGeometry geometry = {
      .units = schedule.wide ? Min(schedule.blocks, kMaxGrid) : schedule.blocks,
      .group = schedule.threads,
      .scratch_bytes = schedule.shared_bytes};
  if (!schedule.wide) schedule.blocks = 0;
  return geometry;
}

}  // namespace subjit::gpu
