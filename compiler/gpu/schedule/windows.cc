// How many windows a thread takes at once (kernel/windows.h).

#include <algorithm>

#include "compiler/gpu/schedule/schedulers.h"

namespace subjit::gpu {

std::optional<Config> ScheduleWindows(const Target& target, const kernel::Kernel& kernel,
                                      kernel::Choices& choices) {
  constexpr int kThreads = 128;
  constexpr int kMostLanes = 4;
  constexpr int64_t kMostCost = 8192;  // Of the copies of the kernel's code, by CostOf.
  const Axes outer = OuterAxes(kernel);
  std::optional<kernel::WindowTile> tile = FindWindows(kernel, outer.last());
  if (!tile) return std::nullopt;

  // In an image whose channels come first, a vector would start at every tap.
  const bool is_planar = std::ranges::any_of(kernel.nodes, [&](const kernel::Node& node) {
    return node.op == kernel::Op::kLoad && !node.index.strides[tile->axis].Is(0) &&
           std::ranges::any_of(std::span(node.index.strides).subspan(outer.end),
                               [](Dim stride) { return stride.Is(1); });
  });
  const int lanes = is_planar ? 1 : ChooseLanes(kernel, Accesses(kernel), outer.last(), kMostLanes);
  const int64_t taps = kernel.extents[tile->tap_axis].value();
  const kernel::Analysis analysis(kernel);
  int64_t cost = 0;
  for (kernel::NodeId id = 0; id < kernel.size(); ++id) {
    const bool is_repeated = analysis.DependsOnInner(id) || Accumulates(kernel[id]);
    cost += CostOf(kernel[id]) * lanes * (is_repeated ? taps : 1);
  }
  const int affordable = static_cast<int>(std::min<int64_t>(lanes == 1 ? 16 : 8, kMostCost / cost));
  if (affordable < 2) return std::nullopt;
  // Each thread now does more, so there must still be enough of them.
  const int64_t spare =
      BucketedCount(kernel, outer) / lanes / (target.machine->threads_that_fill() / 4);
  tile->count = choices.Among(
      BestCount(kernel, *tile, static_cast<int>(std::min<int64_t>(affordable, spare))),
      {1, 2, affordable / 2, affordable});
  const int axis = tile->axis;
  if (tile->count == 1 || !AtMost(tile->count, kernel.extents[axis])) return std::nullopt;

  const Dim points = PointCount(kernel, {0, axis}) * CeilDiv(kernel.extents[axis], tile->count) *
                     PointCount(kernel, {axis + 1, outer.end});
  return Config{.schedule = {.strategy = Sweep{.lanes = lanes},
                             .threads = kThreads,
                             .blocks = CeilDiv(points, kThreads * lanes)},
                .windows = *tile};
}

}  // namespace subjit::gpu
