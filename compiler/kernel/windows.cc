#include "compiler/kernel/windows.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "compiler/kernel/analysis.h"
#include "compiler/kernel/builder.h"
#include "compiler/kernel/simplify.h"

namespace subjit::kernel {
namespace {

constexpr int kMostTaps = 16;
constexpr int64_t kMostLines = 64;  // Their sum is in float32.

NodeId FindReduction(const Kernel& kernel) {
  return static_cast<NodeId>(std::ranges::find_if(kernel.nodes, Accumulates) -
                             kernel.nodes.begin());
}

// Whether it has one reduction, whose result is all that the inner axes give.
bool HasOnePass(const Kernel& kernel, const Analysis& analysis) {
  size_t sinks = 0;
  for (const Stage& stage : analysis.stages()) sinks += stage.loop.size();
  if (sinks != 1 || FindReduction(kernel) == kernel.size()) return false;
  const Node& reduction = kernel[FindReduction(kernel)];
  return std::ranges::all_of(reduction.operands, [&](NodeId id) {
    return ComputeType(kernel[id].dtype) == ComputeType(reduction.dtype);
  });
}

// Whether a load's windows along `axis` overlap, with taps along `tap_axis`.
bool Slides(const Kernel& kernel, int axis, int tap_axis) {
  const int64_t taps = kernel.extents[tap_axis].value();
  return std::ranges::any_of(kernel.nodes, [&](const Node& node) {
    if (node.op != Op::kLoad || !node.index.terms.empty()) return false;
    const Dim step = node.index.strides[tap_axis];
    const Dim stride = node.index.strides[axis];
    return !step.Is(0) &&
           ((taps > 1 && Same(stride, step)) || (taps > 2 && Same(stride, 2 * step)));
  });
}

class Tiler {
 public:
  Tiler(const Kernel& old, const WindowTile& tile)
      : old_(old),
        analysis_(old),
        axis_(tile.axis),
        tap_axis_(tile.tap_axis),
        reduction_(FindReduction(old)),
        builder_(old.kind, Extents(old, tile), old.outer_rank),
        start_(builder_.Axis(axis_) * tile.count),
        copies_(old.size()) {
    for (const Buffer& buffer : old.buffers) builder_.AddBuffer(buffer);
    const Dim extent = old.extents[axis_];
    if (extent.IsMultipleOf(tile.count)) return;
    start_ = builder_.AsIndex(builder_.Apply(
        Fn::kMin, DType::kInt64,
        {builder_.Value(start_), builder_.Constant(DType::kInt64, extent - tile.count)}));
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
  static Dims Extents(const Kernel& old, const WindowTile& tile) {
    Dims extents = old.extents;
    extents[tile.axis] = CeilDiv(extents[tile.axis], tile.count);
    extents[tile.tap_axis] = 1;
    return extents;
  }

  void AddReduction(int output) {
    const Node& node = old_[reduction_];
    const Fn combine = node.fn.value_or(Fn::kAdd);
    NodeId row = kNoNode;
    for (int tap = 0; tap < old_.extents[tap_axis_].value(); ++tap) {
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
      index.offset += along * output + std::exchange(index.strides[tap_axis_], 0) * tap;
      std::ranges::sort(index.terms, {}, &Index::Term::node);
      if (!along.Is(0)) index = std::move(index) + start_ * along;
    }
    copies_[id] = builder_.Intern(std::move(node));
  }

  const Kernel& old_;
  const Analysis analysis_;
  const int axis_;
  const int tap_axis_;
  const NodeId reduction_;
  Builder builder_;
  Index start_;  // Of a tile.
  std::vector<NodeId> copies_;
};

}  // namespace

std::optional<WindowTile> FindWindows(const Kernel& kernel, int vector_axis) {
  const Dim window = Product(std::span(kernel.extents).subspan(kernel.outer_rank));
  if (kernel.kind != Kind::kReduce || window.varies() || window > kMostLines * kMostTaps ||
      !HasOnePass(kernel, Analysis(kernel))) {
    return std::nullopt;
  }
  for (int tap_axis = kernel.rank() - 1; tap_axis >= kernel.outer_rank; --tap_axis) {
    const Dim taps = kernel.extents[tap_axis];
    if (taps > kMostTaps || window > kMostLines * taps) continue;
    for (int axis = kernel.outer_rank - 1; axis >= 0; --axis) {
      if (axis != vector_axis && Slides(kernel, axis, tap_axis)) return WindowTile{axis, tap_axis};
    }
  }
  return std::nullopt;
}

int BestCount(const Kernel& kernel, const WindowTile& tile, int most) {
  const Dim extent = kernel.extents[tile.axis];
  const int64_t taps = kernel.extents[tile.tap_axis].value();
  const auto work = [&](int count) {
    return CeilDiv(extent.typical(), count).value() * (count * (taps + 3) + 6 * taps);
  };
  int best = 1;
  for (int count = 2; count <= most && AtMost(count, extent); ++count) {
    if (work(count) <= work(best)) best = count;
  }
  return best;
}

void TileWindows(Kernel& kernel, const WindowTile& tile) {
  Tiler tiler(kernel, tile);
  for (int output = 0; output < tile.count; ++output) tiler.AddOutput(output);
  kernel = std::move(tiler).Finish();
}

}  // namespace subjit::kernel
