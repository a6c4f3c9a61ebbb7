// Schedules for contractions that arithmetic bounds.

#include <algorithm>
#include <array>
#include <span>

#include "compiler/gpu/schedule/contraction.h"
#include "compiler/gpu/schedule/schedulers.h"

namespace subjit::gpu {

using kernel::Kernel;

namespace {

constexpr int kThreads = 256;

struct TileShape {
  int side;
  int thread_side;
  int depth;
  bool operator==(const TileShape&) const = default;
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

// The largest tile that the product fills, and that still gives the GPU enough blocks.
TileShape BestShape(const Machine& machine, const Kernel& kernel, const Contraction& parts,
                    std::span<const TileShape> shapes) {
  const int64_t rows = BucketedCount(kernel, parts.m);
  const int64_t columns = BucketedCount(kernel, parts.n);
  for (const TileShape& shape : shapes) {
    const Dim blocks = BucketedCount(kernel, parts.batch) * CeilDiv(rows, shape.side) *
                       CeilDiv(columns, shape.side);
    if (2 * std::min(rows, columns) > shape.side && blocks >= machine.blocks_that_fill())
      return shape;
  }
  return shapes.back();
}

}  // namespace

Schedule ScheduleTiling(const Target& target, const Kernel& kernel, kernel::Choices& choices) {
  const Contraction parts = ContractionOf(kernel);
  const DType dtype = kernel[parts.dot].dtype;
  const int64_t depth = BucketedCount(kernel, parts.k);
  const bool large_fits = SizeOf(dtype) <= 4 && depth <= 4 * kLongSum;
  const std::span<const TileShape> shapes = std::span(kTileShapes).subspan(large_fits ? 0 : 1);
  const TileShape shape = choices.Among(BestShape(*target.machine, kernel, parts, shapes), shapes);
  const Tiling tiling = {.factors = ChooseFactors(kernel, shape.side * shape.depth / kThreads, 4),
                         .side = shape.side,
                         .thread_side = shape.thread_side,
                         .depth = shape.depth,
                         .long_sum = ComputeType(dtype) == DType::kFloat32 &&
                                     shape.thread_side == 4 &&
                                     (depth > kLongSum || choices.Either(false))};
  if (ComputeType(dtype) == DType::kFloat32 && !tiling.long_sum) {
    // A far longer sum would lose digits.
    AtMost(PointCount(kernel, parts.k), 4 * kLongSum);
  }
  return Schedule{.strategy = tiling,
                  .threads = kThreads,
                  .blocks = PointCount(kernel, parts.batch) *
                            CeilDiv(PointCount(kernel, parts.m), shape.side) *
                            CeilDiv(PointCount(kernel, parts.n), shape.side)};
}

}  // namespace subjit::gpu
