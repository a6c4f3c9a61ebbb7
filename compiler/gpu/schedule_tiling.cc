// Schedules for contractions that arithmetic bounds.

#include <algorithm>
#include <array>
#include <numeric>

#include "compiler/gpu/layouts.h"

namespace subjit::gpu {

using kernel::Analysis;
using kernel::Kernel;
using kernel::NodeId;

namespace {

constexpr int kThreads = 256;
constexpr int64_t kBlocksThatFill = 128;

struct TileShape {
  int side;
  int thread_side;
  int depth;
};

// A smaller tile gives more blocks, and its spare threads share out a deeper step. Each fits in
// 48 KB of shared memory, the first with 4-byte sums and the rest with 8-byte ones too.
constexpr std::array<TileShape, 4> kTileShapes = {{
    {128, 8, 16},
    {64, 4, 16},
    {32, 4, 32},
    {16, 4, 64},
}};

// Float32 sums longer than this keep a float64 total. The largest tile has no registers for one,
// so it gives way at four times the length.
constexpr int64_t kLongSum = 4096;

NodeId FindDot(const Kernel& kernel) {
  const auto dot = std::ranges::find(kernel.nodes, kernel::Op::kDot, &kernel::Node::op);
  return static_cast<NodeId>(dot - kernel.nodes.begin());
}

std::vector<NodeId> EpilogueAccesses(const Kernel& kernel) {
  const Analysis analysis(kernel);
  std::vector<NodeId> accesses = Accesses(kernel);
  std::erase_if(accesses, [&](NodeId id) { return analysis.DependsOnInner(id); });
  return accesses;
}

// Orders the outer axes as batch, m, n, with the epilogue running along the last n axis and the
// operands along the last k axis, where they can.
void SortAxes(Kernel& kernel, Tiling& tiling) {
  enum Group : uint8_t { kBatch, kM, kN, kK };
  auto& operands = kernel.nodes[FindDot(kernel)].operands;
  const auto group = [&](int axis) {
    if (axis >= kernel.outer_rank) return kK;
    const bool left = !kernel[operands[0]].index.strides[axis].Is(0);
    const bool right = !kernel[operands[1]].index.strides[axis].Is(0);
    return left == right ? kBatch : left ? kM : kN;
  };
  const Axes outer = OuterAxes(kernel);
  const Axes inner = InnerAxes(kernel);
  MoveLast(kernel, MostContiguous(kernel, EpilogueAccesses(kernel), outer).axis, outer);
  MoveLast(kernel, MostContiguous(kernel, operands, inner).axis, inner);
  if (outer.size() > 0 && group(outer.last()) == kM) std::swap(operands[0], operands[1]);

  std::vector<int> order(kernel.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, group);
  tiling.batch_rank = static_cast<int>(std::ranges::count(order, kBatch, group));
  tiling.m_rank = static_cast<int>(std::ranges::count(order, kM, group));
  PermuteAxes(kernel, order);
}

// The largest tile that the product fills, and that still gives the GPU enough blocks.
TileShape ChooseShape(const Kernel& kernel, const Contraction& parts) {
  const int64_t rows = BucketedCount(kernel, parts.m);
  const int64_t columns = BucketedCount(kernel, parts.n);
  const bool large_fits =
      SizeOf(kernel[parts.dot].dtype) <= 4 && BucketedCount(kernel, parts.k) <= 4 * kLongSum;
  for (const TileShape& shape : std::span(kTileShapes).subspan(large_fits ? 0 : 1)) {
    const Dim blocks = BucketedCount(kernel, parts.batch) * CeilDiv(rows, shape.side) *
                       CeilDiv(columns, shape.side);
    if (2 * std::min(rows, columns) > shape.side && blocks >= kBlocksThatFill) return shape;
  }
  return kTileShapes.back();
}

Tiling::Operand ChooseReads(const Kernel& kernel, NodeId load, Axes side, Axes k, int limit) {
  const Analysis analysis(kernel);
  const bool along_k =
      Spacing(kernel, analysis, load, k.last()) < Spacing(kernel, analysis, load, side.last());
  return {along_k, ChooseLanes(kernel, {&load, 1}, along_k ? k.last() : side.last(), limit)};
}

}  // namespace

Contraction ContractionOf(const Kernel& kernel, const Tiling& tiling) {
  const int n_begin = tiling.batch_rank + tiling.m_rank;
  return {.dot = FindDot(kernel),
          .batch = {0, tiling.batch_rank},
          .m = {tiling.batch_rank, n_begin},
          .n = {n_begin, kernel.outer_rank},
          .k = InnerAxes(kernel)};
}

std::optional<Schedule> ScheduleTiling(Kernel& kernel) {
  Tiling tiling;
  SortAxes(kernel, tiling);
  const Contraction parts = ContractionOf(kernel, tiling);
  const int64_t rows = BucketedCount(kernel, parts.m);
  const int64_t columns = BucketedCount(kernel, parts.n);
  const int64_t depth = BucketedCount(kernel, parts.k);
  if (std::min({rows, columns, depth}) <= 2 || Dim(rows) * columns < 64) return std::nullopt;

  const TileShape shape = ChooseShape(kernel, parts);
  tiling.side = shape.side;
  tiling.thread_side = shape.thread_side;
  tiling.depth = shape.depth;
  tiling.long_sum = ComputeType(kernel[parts.dot].dtype) == DType::kFloat32 && depth > kLongSum &&
                    shape.thread_side == 4;
  const int reads_per_thread = shape.side * shape.depth / kThreads;
  const auto& operands = kernel[parts.dot].operands;
  tiling.left = ChooseReads(kernel, operands[0], parts.m, parts.k, reads_per_thread);
  tiling.right = ChooseReads(kernel, operands[1], parts.n, parts.k, reads_per_thread);
  tiling.lanes = ChooseLanes(kernel, EpilogueAccesses(kernel), parts.n.last(), 4);
  return Schedule{.layout = tiling,
                  .threads = kThreads,
                  .blocks = PointCount(kernel, parts.batch) *
                            CeilDiv(PointCount(kernel, parts.m), shape.side) *
                            CeilDiv(PointCount(kernel, parts.n), shape.side)};
}

}  // namespace subjit::gpu
