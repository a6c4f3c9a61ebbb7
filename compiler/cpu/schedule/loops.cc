// Schedules map, reduce and serial kernels. The best guess for the lane axis is the one that a
// small cost model finds cheapest, and all else follows from it.

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/cpu/schedule/schedulers.h"
#include "compiler/kernel/analysis.h"
#include "compiler/kernel/copies.h"
#include "compiler/kernel/simplify.h"

namespace subjit::cpu {
namespace {

using kernel::Analysis;
using kernel::Choices;
using kernel::Kernel;
using kernel::Kind;
using kernel::Node;
using kernel::NodeId;
using kernel::Op;

// A row up to this long is one unit, which gives its loop a constant trip count.
constexpr int64_t kLongestWholeRow = 4096;
// A lane adds at most this many terms in its own precision. In a row, the lanes' errors average
// out.
constexpr int64_t kLongestPlainRow = 256;
constexpr int64_t kLongestPlainColumn = 64;
constexpr int kMaxTransposedLoads = 4;
constexpr int kMaxWalks = 12;
// Unrolling costs compile time, which a small kernel does not earn back.
constexpr int64_t kMaxUnrolledNodes = 300;
constexpr int64_t kFewestUnrolledPoints = 1 << 14;
constexpr double kCrossLaneCycles = 12;

class LoopScheduler {
 public:
  // The `movable` loads can be given any layout.
  LoopScheduler(const Target& target, const Kernel& kernel, std::span<const NodeId> movable,
                bool runs_once)
      : target_(target),
        kernel_(kernel),
        l2_bytes_(static_cast<double>(target.machine->l2_bytes)),
        analysis_(kernel),
        movable_(movable),
        runs_once_(runs_once) {}

  Config Choose(Choices& choices) const {
    LoopSchedule schedule = ChooseLaneAxis(choices);
    if (!schedule.transposed.empty() && !choices.Either(true)) {
      schedule = {schedule.lane_axis, schedule.lanes};
    }
    const double cycles =
        CyclesPerPoint(schedule) * static_cast<double>(Product(kernel_.extents).typical());
    schedule.has_interior = HasInterior(schedule, choices);
    if (std::optional<Config> windows = ChooseWindows(schedule, cycles, choices))
      return *std::move(windows);
    WidenLongRows(schedule, choices);
    schedule.inner_loops = ChooseInnerLoops(schedule, choices);
    Dim scratch_bytes = ChooseKept(schedule);
    if (!schedule.kept.empty() && !choices.Either(true)) {
      schedule.kept.clear();
      scratch_bytes = 0;
    }
    ChooseUnits(schedule, choices);
    ChoosePrefetches(schedule, choices.Among(Memory::kBySize, {Memory::kPlain, Memory::kPrefetch,
                                                               Memory::kPrefetchAndStream}));
    const kernel::VaryingGeometry geometry =
        SpreadUnits(schedule.unit_extents, cycles, scratch_bytes);
    return {std::move(schedule), geometry};
  }

 private:
  // A contraction that runs as loops is a reduction like any other.
  bool Reduces() const {
    return kernel_.kind == Kind::kReduce || kernel_.kind == Kind::kContraction;
  }

  // Rows are kept between passes only if they stay in the second-level cache.
  int64_t MostKeptBytes() const { return target_.machine->l2_bytes / 4; }

  LoopSchedule ChooseLaneAxis(Choices& choices) const {
    ir::Axes axes(kernel_.kind == Kind::kSerial ? kernel_.outer_rank : kernel_.rank());
    std::iota(axes.rbegin(), axes.rend(), 0);
    if (ScansInParallel(kernel_)) axes.push_back(kernel_.rank() - 1);
    if (axes.empty()) return {};
    const int best =
        std::ranges::min(axes, {}, [&](int axis) { return CyclesPerPoint(AlongAxis(axis)); });
    return AlongAxis(choices.Among(best, axes));
  }

  bool IsInner(int axis) const { return axis >= kernel_.outer_rank; }

  int NativeLanes() const {
    int bytes = 8;
    for (const Node& node : kernel_.nodes) {
      if (node.op == Op::kLoad || node.op == Op::kStore)
        bytes = std::min(bytes, SizeOf(node.dtype));
    }
    return target_.vector_bytes / std::max(bytes, 4);
  }

  // Whether a map has only bytes and bools along `axis`, which then fill whole vectors.
  bool HasOnlyBytes(int axis) const {
    for (NodeId id = 0; id < kernel_.size(); ++id) {
      const Node& node = kernel_[id];
      if (!analysis_.DependsOn(id, axis)) continue;
      if (SizeOf(node.dtype) > 1 || node.fn == Fn::kDiv || node.fn == Fn::kRem ||
          node.guard != kernel::kNoNode ||
          (node.buffer >= 0 && !analysis_.Stride(node.index, axis).value_or(0).Is(1))) {
        return false;
      }
    }
    return kernel_.kind == Kind::kMap;
  }

  bool IsScattered(NodeId id, int axis) const {
    if (std::ranges::count(movable_, id) > 0) return false;
    const std::optional<Dim> stride = analysis_.Stride(kernel_[id].index, axis);
    return !stride || !(stride->Is(0) || stride->Is(1) || stride->Is(-1));
  }

  LoopSchedule AlongAxis(int axis) const {
    const auto extent = static_cast<uint64_t>(Nominal(kernel_.extents[axis]));
    constexpr int kMostByteLanes = 32;  // A ragged end moves each by itself.
    const bool is_long = extent >= 16 * kMostByteLanes;
    const int most = is_long && HasOnlyBytes(axis) ? std::min(target_.vector_bytes, kMostByteLanes)
                                                   : NativeLanes();
    LoopSchedule schedule = {
        .lane_axis = axis,
        .lanes = static_cast<int>(std::min<uint64_t>(most, std::bit_ceil(extent)))};
    if (kernel_.kind == Kind::kMap && schedule.lanes >= 4) ChooseTransposed(schedule);
    return schedule;
  }

  void ChooseTransposed(LoopSchedule& schedule) const {
    for (NodeId id = 0; id < kernel_.size(); ++id) {
      const Node& node = kernel_[id];
      if (node.op != Op::kLoad || node.dtype == DType::kBool ||
          !IsScattered(id, schedule.lane_axis)) {
        continue;
      }
      for (int axis = 0; axis < kernel_.rank(); ++axis) {
        if (!analysis_.Stride(node.index, axis).value_or(0).Is(1) ||
            2 * Nominal(kernel_.extents[axis]) < schedule.lanes ||
            (schedule.tile_axis != kNoAxis && axis != schedule.tile_axis) ||
            schedule.transposed.size() == kMaxTransposedLoads) {
          continue;
        }
        schedule.tile_axis = axis;
        schedule.transposed.push_back(id);
      }
    }
  }

  double Cycles(NodeId id, const LoopSchedule& schedule) const {
    const Node& node = kernel_[id];
    if (node.op == Op::kScan && IsInner(schedule.lane_axis)) return kCrossLaneCycles;
    if (node.op == Op::kDot) return (Info(Fn::kMul).cost + Info(Fn::kAdd).cost) / 2.0;
    if (node.op != Op::kLoad && node.op != Op::kStore)
      return node.fn ? Info(*node.fn).cost / 2.0 : 0;
    const double access = node.op == Op::kStore ? 3 : 2;
    if (schedule.lane_axis == kNoAxis || !IsScattered(id, schedule.lane_axis)) return access;
    if (std::ranges::count(schedule.transposed, id) > 0) return 4 * access;
    const Dim stride = analysis_.Stride(node.index, schedule.lane_axis).value_or(0);
    return access *
           (IsSpaced(stride, node.dtype) ? static_cast<double>(stride.value()) : schedule.lanes);
  }

  double CyclesPerPoint(const LoopSchedule& schedule) const {
    double inner_points = 1;
    for (int axis = kernel_.outer_rank; axis < kernel_.rank(); ++axis) {
      inner_points *= static_cast<double>(Nominal(kernel_.extents[axis]));
    }
    const int64_t extent =
        schedule.lane_axis == kNoAxis ? 1 : Nominal(kernel_.extents[schedule.lane_axis]);
    const double vectors_per_point =
        static_cast<double>(CeilDiv(extent, schedule.lanes).value()) / static_cast<double>(extent);
    const bool across_rows = schedule.lane_axis != kNoAxis && IsInner(schedule.lane_axis);

    double per_point = 1;
    double per_row = 0;
    for (NodeId id = 0; id < kernel_.size(); ++id) {
      const bool reduces = Accumulates(kernel_[id]);
      if (analysis_.axes(id) == 0 && !reduces) continue;
      (reduces || analysis_.DependsOnInner(id) ? per_point : per_row) += Cycles(id, schedule);
      if (reduces && across_rows) per_row += kCrossLaneCycles;
    }
    return per_point * vectors_per_point +
           per_row * (across_rows ? 1 : vectors_per_point) / inner_points;
  }

  // A masked load takes several times as long as a plain one.
  bool HasInterior(const LoopSchedule& schedule, Choices& choices) const {
    return Reduces() && schedule.lane_axis != kNoAxis && !IsInner(schedule.lane_axis) &&
           !BoundsAlong(kernel_, schedule.lane_axis).empty() &&
           choices.Either(Nominal(kernel_.extents[schedule.lane_axis]) >= 3 * schedule.lanes &&
                          Nominal(Product(kernel_.extents)) >= kFewestUnrolledPoints);
  }

  // A tile's sums, a line of weights and the elements that are in use share the registers.
  std::optional<Config> ChooseWindows(LoopSchedule schedule, double cycles,
                                      Choices& choices) const {
    constexpr int kMostWindows = 7;
    constexpr int kMostTiledNodes = 1500;
    if (schedule.lane_axis == kNoAxis || IsInner(schedule.lane_axis)) return std::nullopt;
    std::optional<kernel::WindowTile> tile = FindWindows(kernel_, schedule.lane_axis);
    if (!tile) return std::nullopt;
    const int most = static_cast<int>(std::min<int64_t>(
        kMostWindows, kMostTiledNodes / kernel_.size() / kernel_.extents[tile->tap_axis].value()));
    // With three taps, the loads that it saves are not worth the time to compile it.
    const bool pays = kernel_.extents[tile->tap_axis] > 3 &&
                      Nominal(Product(kernel_.extents)) >= 4 * kFewestUnrolledPoints;
    tile->count = choices.Among(pays ? BestCount(kernel_, *tile, most) : 1, {1, 2, most});
    if (tile->count <= 1 || !AtMost(tile->count, kernel_.extents[tile->axis])) return std::nullopt;
    ChooseUnits(schedule, choices);
    Dim& tiles = schedule.unit_extents[std::ranges::find(schedule.unit_axes, tile->axis) -
                                       schedule.unit_axes.begin()];
    tiles = CeilDiv(tiles, tile->count);
    const kernel::VaryingGeometry geometry = SpreadUnits(schedule.unit_extents, cycles / 2, 0);
    return Config{.schedule = std::move(schedule), .geometry = geometry, .windows = *tile};
  }

  // A reduction waits for its own last step, so two vectors at a time go nearly twice as fast.
  void WidenLongRows(LoopSchedule& schedule, Choices& choices) const {
    constexpr int kEnoughSums = 6;
    const bool scans_columns = ScansInParallel(kernel_) && !IsInner(schedule.lane_axis);
    if ((!Reduces() && !scans_columns) || schedule.lane_axis == kNoAxis ||
        std::ranges::count(kernel_.nodes, Op::kDot, &Node::op) >= kEnoughSums)
      return;
    const Dim extent = kernel_.extents[schedule.lane_axis];
    const int wide = 2 * schedule.lanes;
    if (choices.Either(extent.typical() >= 64 * wide ||
                       (extent.IsMultipleOf(wide) && Nominal(extent) >= 2 * wide))) {
      schedule.lanes = wide;
    }
  }

  InnerLoops ChooseInnerLoops(const LoopSchedule& schedule, Choices& choices) const {
    using enum InnerLoops;
    if (kernel_.outer_rank == kernel_.rank()) return kPlain;
    const int64_t longest = IsInner(schedule.lane_axis) ? kLongestPlainRow : kLongestPlainColumn;
    const bool adds_floats = std::ranges::any_of(kernel_.nodes, [](const Node& node) {
      return Accumulates(node) && IsFloat(node.dtype) && node.fn.value_or(Fn::kAdd) == Fn::kAdd;
    });
    if (adds_floats && !AtMost(InnerSteps(schedule), longest)) return kBlocked;
    if (!IsSmallWindow(schedule)) return choices.Among(kPlain, {kBlocked});
    const bool pays = Nominal(Product(kernel_.extents)) >= kFewestUnrolledPoints;
    return choices.Among(pays ? kUnrolled : kPlain, {kPlain, kUnrolled, kBlocked});
  }

  bool IsSmallWindow(const LoopSchedule& schedule) const {
    const Dim points = Product(std::span(kernel_.extents).subspan(kernel_.outer_rank));
    return Reduces() && !IsInner(schedule.lane_axis) && !points.varies() &&
           points * kernel_.size() <= kMaxUnrolledNodes;
  }

  // How often the body of a pass runs.
  Dim InnerSteps(const LoopSchedule& schedule) const {
    Dim steps = 1;
    for (int axis = kernel_.outer_rank; axis < kernel_.rank(); ++axis) {
      steps *= CeilDiv(kernel_.extents[axis], axis == schedule.lane_axis ? schedule.lanes : 1);
    }
    return steps;
  }

  // Of what a pass shares with earlier ones, keeps the last values that cost more than a reload.
  // Returns the scratch memory that they take.
  Dim ChooseKept(LoopSchedule& schedule) const {
    constexpr double kReloadCycles = 4;
    std::vector<bool> computed(kernel_.size());
    Dim bytes = 0;
    for (const kernel::Stage& stage : analysis_.stages()) {
      for (NodeId id = kernel_.size() - 1; id >= 0; --id) {
        if (!computed[id] || kernel_[id].dtype == DType::kBool ||
            std::ranges::count(schedule.kept, id) > 0 ||
            !std::ranges::binary_search(analysis_.Needs(stage.loop, schedule.kept), id)) {
          continue;
        }
        double cycles = 0;
        for (NodeId input : analysis_.Needs({&id, 1}, schedule.kept)) {
          if (analysis_.DependsOnInner(input)) cycles += Cycles(input, schedule);
        }
        const Dim more =
            InnerSteps(schedule) * schedule.lanes * SizeOf(ComputeType(kernel_[id].dtype));
        if (cycles <= kReloadCycles || (bytes + more).typical() > MostKeptBytes()) continue;
        schedule.kept.push_back(id);
        bytes += more;
      }
      for (NodeId id : analysis_.Needs(stage.loop, schedule.kept)) {
        const bool in_lanes =
            schedule.lane_axis != kNoAxis && analysis_.DependsOn(id, schedule.lane_axis);
        computed[id] = computed[id] || (in_lanes && analysis_.DependsOnInner(id));
      }
    }
    return bytes;
  }

  // The bytes that a node or the whole kernel touches, with extents read by `size`.
  template <typename Size>
  double Footprint(NodeId id, Size size) const {
    if (kernel_[id].op != Op::kLoad && kernel_[id].op != Op::kStore) return 0;
    const kernel::Index& index = kernel_[id].index;
    double visits = 1;
    double span = index.terms.empty() ? 1 : std::numeric_limits<double>::infinity();
    for (int axis = 0; axis < kernel_.rank(); ++axis) {
      if (!analysis_.DependsOn(id, axis)) continue;
      const auto extent = static_cast<double>(std::invoke(size, kernel_.extents[axis]));
      visits *= extent;
      span += (extent - 1) * std::abs(static_cast<double>(std::invoke(size, index.strides[axis])));
    }
    return std::min(visits, span) * SizeOf(kernel_[id].dtype);
  }

  template <typename Size>
  double Footprint(Size size) const {
    double total = 0;
    for (NodeId id = 0; id < kernel_.size(); ++id) total += Footprint(id, size);
    return total;
  }

  void ChoosePrefetches(LoopSchedule& schedule, Memory memory) const {
    if (memory == Memory::kPlain) return;
    const bool by_size = memory == Memory::kBySize;
    const double bytes = Footprint(Nominal);
    if (!by_size || bytes > l2_bytes_) PrefetchNextRow(schedule);
    schedule.streaming =
        kernel_.kind != Kind::kSerial &&
        (by_size ? Footprint(&Dim::typical) > static_cast<double>(target_.machine->l3_bytes)
                 : memory == Memory::kPrefetchAndStream);
    // What is touched for the first time is in no cache, however small it is.
    if (!by_size || runs_once_) {
      PrefetchWalks(schedule, 0);
    } else if (bytes > 2 * l2_bytes_) {
      PrefetchWalks(schedule, l2_bytes_ / 4);
    }
  }

  void PrefetchWalks(LoopSchedule& schedule, double fewest_bytes) const {
    if (schedule.lane_axis == kNoAxis || schedule.inner_loops == InnerLoops::kUnrolled) return;
    for (NodeId id = 0; id < kernel_.size(); ++id) {
      const Node& node = kernel_[id];
      if ((node.op != Op::kLoad && node.op != Op::kStore) ||
          Footprint(id, Nominal) < fewest_bytes || !node.index.terms.empty() ||
          (node.op == Op::kStore && schedule.streaming)) {
        continue;
      }
      if (node.index.strides[schedule.lane_axis].Is(1) ||
          std::ranges::count(schedule.transposed, id) > 0)
        schedule.walks.push_back(id);
    }
    if (schedule.walks.size() > kMaxWalks) schedule.walks.clear();
  }

  // The first pass over a row waits for memory and the others leave it idle, unless they overlap.
  void PrefetchNextRow(LoopSchedule& schedule) const {
    const std::vector<kernel::Stage>& stages = analysis_.stages();
    if (!IsInner(schedule.lane_axis) || kernel_.outer_rank == 0 ||
        InnerSteps(schedule).typical() * schedule.lanes * sizeof(float) > MostKeptBytes()) {
      return;
    }
    double longest = 0;
    for (int stage = 1; stage < stages.size(); ++stage) {
      double cycles = 0;
      for (NodeId id : analysis_.Needs(stages[stage].loop)) cycles += Cycles(id, schedule);
      for (NodeId id : analysis_.Needs(stages[stage - 1].loop)) cycles -= Cycles(id, schedule);
      if (stages[stage].loop.empty() || (schedule.prefetch_stage > 0 && cycles <= longest))
        continue;
      longest = cycles;
      schedule.prefetch_stage = stage;
    }
    for (NodeId id = 0; id < kernel_.size() && schedule.prefetch_stage > 0; ++id) {
      const Node& node = kernel_[id];
      if (node.op == Op::kLoad && node.index.terms.empty() &&
          node.index.strides[schedule.lane_axis].Is(1) &&
          !node.index.strides[kernel_.outer_rank - 1].Is(0)) {
        schedule.prefetched.push_back(id);
      }
    }
  }

  void ChooseUnits(LoopSchedule& schedule, Choices& choices) const {
    auto add = [&](int axis, int step) {
      schedule.unit_axes.push_back(axis);
      schedule.unit_extents.push_back(CeilDiv(kernel_.extents[axis], step));
    };
    for (int axis = 0; axis < kernel_.outer_rank; ++axis) {
      if (axis != schedule.lane_axis && axis != schedule.tile_axis) add(axis, 1);
    }
    if (schedule.tile_axis != kNoAxis) add(schedule.tile_axis, schedule.lanes);
    if (schedule.lane_axis == kNoAxis || IsInner(schedule.lane_axis)) return;
    const Dim extent = kernel_.extents[schedule.lane_axis];
    const bool enough_units = Nominal(Product(schedule.unit_extents)) >= 64;
    if (choices.Either(extent.varies() || extent > kLongestWholeRow || !enough_units)) {
      add(schedule.lane_axis, schedule.lanes);
    }
  }

  const Target& target_;
  const Kernel& kernel_;
  double l2_bytes_;
  Analysis analysis_;
  std::span<const NodeId> movable_;
  bool runs_once_;
};

// The Loads of weights that a kernel which runs every time reads over and over, as a depthwise
// convolution does its filters. Those that are no constants are copied in every run.
std::vector<NodeId> FindMovableLoads(const kernel::Dispatch& dispatch, const kernel::Plan& plan) {
  constexpr int64_t kFewestCopiedElements = 32;
  std::vector<NodeId> loads;
  if (RunsOnce(dispatch, plan)) return loads;
  const Kernel& kernel = dispatch.kernel;
  for (NodeId id = 0;
       id < kernel.size() && dispatch.buffers.size() + loads.size() < kernel::kMaxBuffers; ++id) {
    const Node& node = kernel[id];
    if (node.op != Op::kLoad || node.guard != kernel::kNoNode || !node.index.terms.empty() ||
        node.index.offset.varies() || AnyVaries(node.index.strides)) {
      continue;
    }
    const kernel::PlanBuffer& buffer = plan.buffers[dispatch.buffers[node.buffer]];
    const Dim count = ElementsRead(kernel, id);
    const int reads = buffer.is_constant ? 8 : 32;
    if (!count.varies() && AtMost(count * SizeOf(node.dtype), buffer.bytes) &&
        Nominal(Product(kernel.extents)) >= count * reads &&
        (buffer.is_constant || (kernel.kind != Kind::kMap && kernel.kind != Kind::kSerial &&
                                count >= kFewestCopiedElements))) {
      loads.push_back(id);
    }
  }
  return loads;
}

}  // namespace

Config ChooseLoops(const Target& target, const kernel::Dispatch& dispatch, const kernel::Plan& plan,
                   Choices& choices) {
  const std::vector<NodeId> movable = FindMovableLoads(dispatch, plan);
  return LoopScheduler(target, dispatch.kernel, movable, RunsOnce(dispatch, plan)).Choose(choices);
}

Applied ApplyLoops(const Config& config, kernel::Dispatch& dispatch, kernel::Plan& plan) {
  Kernel& kernel = dispatch.kernel;
  if (kernel.kind == Kind::kContraction) kernel.kind = Kind::kReduce;
  Jam(kernel, config.jammed);
  Applied applied = {config.schedule};
  auto& schedule = std::get<LoopSchedule>(applied.schedule);
  for (NodeId id : FindMovableLoads(dispatch, plan)) {
    const Dim stride =
        schedule.lane_axis == kNoAxis ? 0 : kernel[id].index.strides[schedule.lane_axis];
    if (stride == 0 || stride == 1) continue;
    applied.copies.push_back(CopyWithAxisLast(dispatch, id, schedule.lane_axis, plan));
  }
  if (config.windows.count > 1) TileWindows(kernel, config.windows);
  kernel::RemoveDeadBuffers(dispatch);
  if (kernel.kind == Kind::kMap && RunsOnce(dispatch, plan)) {
    ParameterizeSizes(kernel, {schedule.lane_axis, schedule.tile_axis}, schedule.lanes);
    for (Dim& extent : schedule.unit_extents) extent = extent.AsVarying();
  }
  return applied;
}

}  // namespace subjit::cpu
