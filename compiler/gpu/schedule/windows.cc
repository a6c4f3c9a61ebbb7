#include "compiler/gpu/schedule/windows.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/kernel/builder.h"
#include "compiler/kernel/simplify.h"

namespace subjit::gpu {
namespace {

using kernel::Index;
using kernel::Kernel;
using kernel::Node;
using kernel::NodeId;
using kernel::Op;

constexpr int kThreads = 128;
constexpr int kMostTaps = 16;
constexpr int kMostLanes = 4;
constexpr int kLongestTile = 8;
// The copies of the kernel's code are bounded by this much of CostOf, and its sums in float32 by
// this many rows.
constexpr int64_t kMostCost = 8192;
constexpr int64_t kMostRows = 64;

NodeId FindReduction(const Kernel& kernel) {
  return static_cast<NodeId>(std::ranges::find_if(kernel.nodes, kernel::Accumulates) -
                             kernel.nodes.begin());
}

// Whether it has one reduction, whose result is all that the inner axes give.
bool HasOnePass(const Kernel& kernel, const kernel::Analysis& analysis) {
  size_t sinks = 0;
  for (const kernel::Stage& stage : analysis.stages()) sinks += stage.loop.size();
  if (sinks != 1 || FindReduction(kernel) == kernel.size()) return false;
  const Node& reduction = kernel[FindReduction(kernel)];
  return std::ranges::all_of(reduction.operands, [&](NodeId id) {
    return ComputeType(kernel[id].dtype) == ComputeType(reduction.dtype);
  });
}

// The outer axis along which a load's windows overlap, other than the one that vectors lie along.
int SlidingAxis(const Kernel& kernel) {
  const int64_t taps = kernel.extents.back().value();
  for (const Node& node : kernel.nodes) {
    if (node.op != Op::kLoad || !node.index.terms.empty()) continue;
    const Dim step = node.index.strides.back();
    for (int axis = kernel.outer_rank - 1; axis >= 0 && !step.Is(0); --axis) {
      for (int stride = 1; stride < std::min<int64_t>(taps, 3); ++stride) {
        if (Same(node.index.strides[axis], step * stride)) return axis;
      }
    }
  }
  return kNoAxis;
}

// The count, up to `most`, that takes the fewest loads and products for a row of outputs.
int BestCount(Dim extent, int most, int64_t taps) {
  const auto work = [&](int count) {
    return CeilDiv(extent.typical(), count).value() * (count * (taps + 3) + 6 * taps);
  };
  int best = 1;
  for (int count = 2; count <= most && AtMost(count, extent); ++count) {
    if (work(count) <= work(best)) best = count;
  }
  return best;
}

class Tiler {
 public:
  Tiler(const Kernel& old, int axis, int count)
      : old_(old),
        analysis_(old),
        axis_(axis),
        reduction_(FindReduction(old)),
        builder_(old.kind, Extents(old, axis, count), old.outer_rank),
        start_(builder_.Axis(axis) * count),
        copies_(old.size()) {
    for (const kernel::Buffer& buffer : old.buffers) builder_.AddBuffer(buffer);
    const Dim extent = old.extents[axis];
    if (extent.IsMultipleOf(count)) return;
    start_ = builder_.AsIndex(
        builder_.Apply(Fn::kMin, DType::kInt64,
                       {builder_.Value(start_), builder_.Constant(DType::kInt64, extent - count)}));
  }

  void AddOutput(int output) {
    for (NodeId id = 0; id < old_.size(); ++id) {
      if (id == reduction_) {
        AddReduction(output);
      } else if (!analysis_.DependsOnInner(id)) {
        Copy(id, output, 0);
      }
    }
  }

  Kernel Finish() && { return std::move(builder_).Finish(); }

 private:
  static Dims Extents(const Kernel& old, int axis, int count) {
    Dims extents = old.extents;
    extents[axis] = CeilDiv(extents[axis], count);
    extents.back() = 1;
    return extents;
  }

  void AddReduction(int output) {
    const Node& node = old_[reduction_];
    const Fn combine = node.fn.value_or(Fn::kAdd);
    NodeId row = kernel::kNoNode;
    for (int tap = 0; tap < old_.extents.back().value(); ++tap) {
      for (NodeId id = 0; id < reduction_; ++id) {
        if (analysis_.DependsOnInner(id)) Copy(id, output, tap);
      }
      const NodeId a = copies_[node.operands.front()];
      const NodeId b = copies_[node.operands.back()];
      if (node.op == Op::kDot) {
        row = tap == 0 ? builder_.Apply(Fn::kMul, node.dtype, {a, b})
                       : builder_.Apply(Fn::kMulAdd, node.dtype, {a, b, row});
      } else {
        row = tap == 0 ? a : builder_.Apply(combine, node.dtype, {row, a});
      }
    }
    copies_[reduction_] = builder_.Accumulate(Op::kReduce, combine, row);
  }

  void Copy(NodeId id, int output, int tap) {
    Node node = old_[id];
    Renumber(node, copies_);
    if (Index& index = node.index; !index.strides.empty()) {
      const Dim along = std::exchange(index.strides[axis_], 0);
      index.offset += along * output + std::exchange(index.strides.back(), 0) * tap;
      std::ranges::sort(index.terms, {}, &Index::Term::node);
      if (!along.Is(0)) index = std::move(index) + start_ * along;
    }
    copies_[id] = builder_.Intern(std::move(node));
  }

  const Kernel& old_;
  const kernel::Analysis analysis_;
  const int axis_;
  const NodeId reduction_;
  kernel::Builder builder_;
  Index start_;  // Of a tile.
  std::vector<NodeId> copies_;
};

}  // namespace

std::optional<Config> ScheduleWindows(const Target& target, const Kernel& kernel,
                                      kernel::Choices& choices) {
  const Dim window = PointCount(kernel, InnerAxes(kernel));
  if (kernel.kind != kernel::Kind::kReduce || kernel.rank() == kernel.outer_rank ||
      window.varies() || kernel.extents.back() > kMostTaps ||
      window > kMostRows * kernel.extents.back()) {
    return std::nullopt;
  }
  const kernel::Analysis analysis(kernel);
  if (!HasOnePass(kernel, analysis)) return std::nullopt;
  const int axis = SlidingAxis(kernel);
  const Axes outer = OuterAxes(kernel);
  if (axis == kNoAxis || axis == outer.last()) return std::nullopt;

  const int64_t taps = kernel.extents.back().value();
  const int lanes = ChooseLanes(kernel, Accesses(kernel), outer.last(), kMostLanes);
  int64_t cost = 0;
  for (NodeId id = 0; id < kernel.size(); ++id) {
    const bool is_repeated = analysis.DependsOnInner(id) || Accumulates(kernel[id]);
    cost += CostOf(kernel[id]) * lanes * (is_repeated ? taps : 1);
  }
  const int affordable = static_cast<int>(std::min<int64_t>(kLongestTile, kMostCost / cost));
  if (affordable < 2) return std::nullopt;
  // Each thread now does more, so there must still be enough of them.
  const int64_t spare =
      BucketedCount(kernel, outer) / lanes / (target.machine->threads_that_fill() / 4);
  const int count = choices.Among(
      BestCount(kernel.extents[axis], static_cast<int>(std::min<int64_t>(affordable, spare)), taps),
      {1, 2, affordable});
  if (count == 1 || !AtMost(count, kernel.extents[axis])) return std::nullopt;

  const Dim points = PointCount(kernel, {0, axis}) * CeilDiv(kernel.extents[axis], count) *
                     PointCount(kernel, {axis + 1, outer.end});
  return Config{.schedule = {.strategy = Sweep{.lanes = lanes},
                             .threads = kThreads,
                             .blocks = CeilDiv(points, kThreads * lanes)},
                .window_axis = axis,
                .windows = count};
}

void TileWindows(Kernel& kernel, int axis, int count) {
  Tiler tiler(kernel, axis, count);
  for (int output = 0; output < count; ++output) tiler.AddOutput(output);
  kernel = std::move(tiler).Finish();
}

}  // namespace subjit::gpu
