#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/cpu/schedule/schedulers.h"
#include "compiler/kernel/analysis.h"

namespace subjit::cpu {

kernel::VaryingGeometry SpreadUnits(const Dims& unit_extents, double cycles, Dim scratch_bytes) {
  const Dim units = Product(unit_extents);
  const double share = std::min(1.0, kMinTaskCycles / cycles);
  return {units, static_cast<int64_t>(std::ceil(share * static_cast<double>(units.typical()))),
          scratch_bytes};
}

void ParameterizeSizes(kernel::Kernel& kernel, std::initializer_list<int> vector_axes, int lanes) {
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    Dim& extent = kernel.extents[axis];
    const bool is_whole = std::ranges::count(vector_axes, axis) > 0 && extent.IsMultipleOf(lanes);
    extent = extent.AsVarying(is_whole ? lanes : 1);
  }
  for (kernel::Node& node : kernel.nodes) {
    for (Dim& stride : node.index.strides) {
      if (stride.varies() || stride > kWidestSpacing) stride = stride.AsVarying();
    }
  }
}

std::vector<kernel::NodeId> BoundsAlong(const kernel::Kernel& kernel, int axis) {
  using kernel::Op;
  std::vector<kernel::NodeId> bounds;
  for (kernel::NodeId id = 0; id < kernel.size(); ++id) {
    if (kernel[id].op != Op::kApply || kernel[id].fn != Fn::kLess) continue;
    const kernel::Node& cast = kernel[kernel[id].operands[0]];
    if (cast.op != Op::kApply || cast.fn != Fn::kCast || cast.dtype != DType::kUInt32 ||
        kernel[kernel[id].operands[1]].op != Op::kConstant ||
        kernel[cast.operands[0]].op != Op::kIndex) {
      continue;
    }
    const kernel::Index& index = kernel[cast.operands[0]].index;
    if (index.terms.empty() && !index.strides[axis].varies() && !index.strides[axis].Is(0) &&
        !AnyVaries(std::span(index.strides).subspan(kernel.outer_rank)) &&
        !AnyVaries(std::span(kernel.extents).subspan(kernel.outer_rank))) {
      bounds.push_back(id);
    }
  }
  return bounds;
}

namespace {

Config ScheduleSort(const Target& target, const kernel::Kernel& kernel) {
  constexpr double kCyclesPerKey = 16;
  const RadixSort sort = {target.vector_bytes / 4};
  const double cycles = kCyclesPerKey * static_cast<double>(Product(kernel.extents).typical());
  const Dim bytes = (kernel.extents[1] + sort.lanes) * 2 * SizeOf(kernel[FindSort(kernel)].dtype);
  return {sort, SpreadUnits({kernel.extents[0]}, cycles, bytes)};
}

}  // namespace

Config ChooseConfig(const Target& target, const kernel::Dispatch& dispatch,
                    const kernel::Plan& plan, kernel::Choices& choices) {
  if (dispatch.kernel.kind == kernel::Kind::kAttention)
    return ChooseAttention(target, dispatch.kernel, choices);
  if (dispatch.kernel.kind == kernel::Kind::kSort) return ScheduleSort(target, dispatch.kernel);
  std::optional<Config> tiles;
  if (dispatch.kernel.kind == kernel::Kind::kContraction) {
    if (std::optional<Config> gemv = ChooseGemv(target, dispatch, plan, choices))
      return *std::move(gemv);
    tiles = ChooseTiles(target, dispatch, plan, choices);
  }
  return tiles ? *std::move(tiles) : ChooseLoops(target, dispatch, plan, choices);
}

std::vector<Config> Candidates(const Target& target, const kernel::Dispatch& dispatch,
                               const kernel::Plan& plan, int limit) {
  return kernel::Choices::Enumerate(limit, [&](kernel::Choices& choices) {
    return ChooseConfig(target, dispatch, plan, choices);
  });
}

Applied Apply(const Target& target, const Config& config, kernel::Dispatch& dispatch,
              kernel::Plan& plan) {
  if (dispatch.kernel.kind == kernel::Kind::kAttention ||
      dispatch.kernel.kind == kernel::Kind::kSort)
    return {config.schedule};
  return std::holds_alternative<TileSchedule>(config.schedule)
             ? ApplyTiles(*target.machine, config, dispatch, plan)
             : ApplyLoops(config, dispatch, plan);
}

std::string ToString(const Config& config) {
  return absl::StrCat(
      ToString(config.schedule), config.pack_panels ? ", packed panels" : "",
      config.copy_rows ? ", copied rows" : "",
      config.jammed.empty() ? "" : ", several sums at once",
      config.windows.count > 1 ? absl::StrCat(", ", config.windows.count, " windows at once") : "");
}

std::string ToString(const Schedule& schedule) {
  if (const auto* tiles = std::get_if<TileSchedule>(&schedule)) {
    return absl::StrCat(
        tiles->rows, "x", tiles->columns(), " register tiles along i", tiles->lane_axis,
        tiles->panels > 1 ? absl::StrCat(", ", tiles->panels, " panels at once") : "",
        tiles->words == Words::kNone ? ""
                                     : absl::StrCat(", in words of ", tiles->elements_per_word()),
        tiles->words == Words::kUnpacked ? " that are unpacked" : "",
        tiles->words == Words::kShorts ? " that are widened" : "",
        tiles->words == Words::kDot ? " for dot products" : "",
        tiles->words == Words::kMatrix ? " for 2x2 matrix products" : "",
        tiles->fill_axis == kNoAxis ? "" : ", panels filled on the way",
        tiles->depth_block.Is(0) ? "" : ", blocked in depth",
        tiles->prefetch ? ", prefetching panels" : "",
        tiles->prefetch_rows ? ", prefetching rows" : "");
  }
  if (const auto* tiles = std::get_if<AttentionTiles>(&schedule)) {
    return absl::StrCat(tiles->tiles, "x", tiles->width, " rows along i", tiles->lane_axis, " by ",
                        tiles->keys, " keys",
                        tiles->transposed.empty() ? "" : ", transposed masks");
  }
  if (const auto* rows = std::get_if<AttentionRows>(&schedule))
    return absl::StrCat(rows->rows, " rows, streaming keys");
  if (std::holds_alternative<RadixSort>(schedule)) return "radix sort";
  const auto& loops = std::get<LoopSchedule>(schedule);
  if (loops.lane_axis == kNoAxis) return "one lane";
  return absl::StrCat(loops.lanes, " lanes along i", loops.lane_axis,
                      loops.transposed.empty() ? "" : ", transposed tiles",
                      loops.kept.empty() ? "" : ", rows kept between passes",
                      loops.inner_loops == InnerLoops::kBlocked ? ", blocked sums" : "",
                      loops.has_interior ? ", interior apart" : "",
                      loops.streaming ? ", streaming" : "");
}

}  // namespace subjit::cpu
