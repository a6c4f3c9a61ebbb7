// Schedules for contractions of 16-bit floats on matrix units.

#include <algorithm>
#include <array>

#include "compiler/gpu/backend.h"
#include "compiler/gpu/contraction.h"
#include "compiler/gpu/layouts.h"

namespace subjit::gpu {

using kernel::Kernel;

namespace {

constexpr int64_t kBlocksThatFill = 128;
constexpr int kLargestCluster = 8;
constexpr int kFewestSplitSteps = 3;  // Adding up the parts costs about as much as these.

struct TileShape {
  int rows;
  int columns;
  int stages;
};

// A larger tile reads less for each product, and a smaller one gives more blocks.
constexpr std::array<TileShape, 3> kTileShapes = {{
    {128, 128, 3},
    {128, 64, 4},
    {64, 64, 6},
}};

}  // namespace

bool SuitsMatrixUnits(const Target& target, const Kernel& contraction) {
  if (MatrixUnitsOf(target) == MatrixUnits::kNone) return false;
  const auto& operands = contraction[FindDot(contraction)].operands;
  const DType dtype = contraction[operands[0]].dtype;
  return IsNarrowFloat(dtype) && contraction[operands[1]].dtype == dtype;
}

int PanelBytes(int side) { return side * MatrixTiling::kDepth * 2; }

int SumBytes(const MatrixTiling& tiling) { return tiling.rows * (tiling.columns + 8) * 4; }

void ChooseAccesses(const Kernel& kernel, MatrixTiling& tiling) {
  constexpr int kMostLanes = 8;
  constexpr int kMostRows = 4;
  const int budget = PointBudget(kernel);
  ChooseLanes(kernel, kMostLanes, std::min(budget, kMostLanes), tiling.factors);
  const int lanes = tiling.factors.lanes;
  const int strip = tiling.columns & -tiling.columns;
  const int vectors = strip / (2 * lanes * tiling.split);  // For each thread.
  tiling.unroll = std::max(std::min({vectors, budget / lanes, kMostRows}), 1);
}

Schedule ScheduleMatrixTiling(const Target& target, const Kernel& kernel, MatrixTiling tiling) {
  const Contraction parts = ContractionOf(kernel, tiling.factors);
  const int products = static_cast<int>(tiling.siblings.size()) + 1;
  const int64_t rows = BucketedCount(kernel, parts.m);
  const int64_t columns = BucketedCount(kernel, parts.n);
  const int64_t steps = CeilDiv(BucketedCount(kernel, parts.k), MatrixTiling::kDepth).value();
  const auto tiles = [&](const TileShape& shape) {
    return products * BucketedCount(kernel, parts.batch) * CeilDiv(rows, shape.rows) *
           CeilDiv(columns, shape.columns);
  };
  const TileShape shape =
      *std::find_if(kTileShapes.begin(), kTileShapes.end() - 1, [&](const TileShape& shape) {
        return 2 * rows > shape.rows && 2 * columns > shape.columns &&
               tiles(shape) >= kBlocksThatFill;
      });

  tiling.rows = shape.rows;
  tiling.columns = shape.columns;
  tiling.split = 1;
  while (MatrixUnitsOf(target) == MatrixUnits::kGroup && tiling.split < kLargestCluster &&
         tiles(shape) * tiling.split * 2 <= kBlocksThatFill &&
         steps >= kFewestSplitSteps * tiling.split * 2) {
    tiling.split *= 2;
  }
  tiling.stages =
      static_cast<int>(std::min<int64_t>(shape.stages, CeilDiv(steps, tiling.split).value() + 1));
  for (MatrixTiling::Sibling& sibling : tiling.siblings) {
    ChooseAccesses(sibling.kernel, tiling);
    sibling.lanes = tiling.factors.lanes;
    sibling.unroll = tiling.unroll;
  }
  ChooseAccesses(kernel, tiling);
  return {.layout = tiling,
          .threads = 2 * tiling.rows,
          .shared_bytes =
              std::max(tiling.stages * PanelBytes(tiling.rows + tiling.columns), SumBytes(tiling)),
          .blocks = PointCount(kernel, parts.batch) *
                    CeilDiv(PointCount(kernel, parts.m), tiling.rows) *
                    CeilDiv(PointCount(kernel, parts.n), tiling.columns) * tiling.split * products};
}

}  // namespace subjit::gpu
