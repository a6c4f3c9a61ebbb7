// Schedules for contractions of 16-bit floats on matrix units, and for attention.

#include <algorithm>
#include <bit>
#include <vector>

#include "compiler/gpu/schedule/contraction.h"
#include "compiler/gpu/schedule/schedulers.h"

namespace subjit::gpu {
namespace {

using kernel::Choices;
using kernel::Kernel;

constexpr int kMostLanes = kGpuVectorBytes / 2;

// The shared memory that holds a step of an operand, and that holds a tile's sums.
int PanelBytes(int side) { return side * MatrixTiling::kDepth * 2; }
int SumBytes(const MatrixTiling& tiling) { return tiling.rows * (tiling.columns + 8) * 4; }

int SharedBytes(const MatrixTiling& tiling) {
  return std::max(tiling.stages * PanelBytes(tiling.rows + tiling.columns), SumBytes(tiling));
}

int RoundUp(int64_t n, int multiple) {
  return static_cast<int>(CeilDiv(n, multiple).value()) * multiple;
}

struct TileOption {
  MatrixTiling tiling;
  int64_t steps = 0;  // Along k, for one block.
  double time = 0;
};

// Every legal tile and split, with the time that it should take.
std::vector<TileOption> TileOptions(const Target& target, const Kernel& kernel, int products) {
  constexpr int kFewestSplitSteps = 4;
  constexpr double kLastResort = 1e30;
  const Machine& machine = *target.machine;
  const Contraction parts = ContractionOf(kernel);
  const bool has_wgmma = target.matrix == MatrixInstruction::kWgmma;
  const int64_t all_steps = CeilDiv(BucketedCount(kernel, parts.k), MatrixTiling::kDepth).value();
  std::vector<TileOption> options;
  for (const GemmTile& tile : machine.gemm_tiles) {
    MatrixTiling tiling = {.rows = tile.rows, .columns = tile.columns, .stages = tile.stages};
    // With no second block beside it, a block hides its own waits, which only wgmma can.
    tiling.overlap = SharedBytes(tiling) > kPortableSharedBytes;
    if (SharedBytes(tiling) > target.shared_bytes || (tiling.overlap && !has_wgmma)) continue;
    const Dim tiles = BucketedCount(kernel, parts.batch) * Dim(products) *
                      CeilDiv(BucketedCount(kernel, parts.m), tile.rows) *
                      CeilDiv(BucketedCount(kernel, parts.n), tile.columns);
    const int most_parts = tile.rows + tile.columns == 128 ? target.largest_cluster : 1;
    for (; tiling.split <= most_parts; tiling.split *= 2) {
      const int64_t steps = CeilDiv(all_steps, tiling.split).value();
      const auto turns =
          static_cast<double>(CeilDiv(tiles * tiling.split, machine.compute_units).value());
      const double time = turns * (static_cast<double>(steps) * tile.step_time + tile.fixed_time) +
                          (tiling.split > 1 ? machine.split_k_time : 0);
      const bool splits_in_vain = tiling.split > 1 && (steps < kFewestSplitSteps || turns > 1);
      // Blocks that start early go wherever there is room, so a few may crowd together and leave
      // other compute units idle.
      const bool may_crowd = has_wgmma && turns == 1 && !tiling.overlap;
      options.push_back({tiling, steps, splits_in_vain || may_crowd ? kLastResort : time});
    }
  }
  return options;
}

// Fills in the tile, the stages and the split.
MatrixTiling ChooseTile(const Target& target, const Kernel& kernel, int products,
                        Choices& choices) {
  std::vector<TileOption> options = TileOptions(target, kernel, products);
  std::iter_swap(options.begin(), std::ranges::min_element(options, {}, &TileOption::time));
  auto [tiling, steps, time] = options[choices.Position(static_cast<int>(options.size()))];
  if (steps + 1 < tiling.stages && choices.Either(true)) {
    tiling.stages = static_cast<int>(steps) + 1;
    tiling.overlap = false;
  }
  return tiling;
}

// Chooses how a tile of the given size is read, and how its epilogue runs.
void ChooseAccesses(const Kernel& kernel, MatrixTiling& tiling) {
  constexpr int kMostRows = 4;
  const int budget = PointBudget(kernel);
  tiling.factors = ChooseFactors(kernel, kMostLanes, std::min(budget, kMostLanes));
  const int lanes = tiling.factors.lanes;
  const int strip = tiling.columns & -tiling.columns;
  const int vectors = strip / (2 * lanes * tiling.split);  // For each thread.
  tiling.unroll = std::max(std::min({vectors, budget / lanes, kMostRows}), 1);
}

}  // namespace

bool SuitsMatrixUnits(const Target& target, const Kernel& contraction) {
  if (target.matrix == MatrixInstruction::kNone) return false;
  const kernel::Node& dot = contraction[FindDot(contraction)];
  const DType dtype = contraction[dot.operands[0]].dtype;
  return IsNarrowFloat(dtype) && contraction[dot.operands[1]].dtype == dtype &&
         ComputeType(dot.dtype) == DType::kFloat32;
}

Schedule ScheduleMatrixTiling(const Target& target, const Kernel& kernel,
                              std::span<const Kernel> siblings, Choices& choices) {
  const Contraction parts = ContractionOf(kernel);
  const int products = static_cast<int>(siblings.size()) + 1;
  MatrixTiling tiling = ChooseTile(target, kernel, products, choices);
  for (const Kernel& sibling : siblings) {
    ChooseAccesses(sibling, tiling);
    tiling.siblings.push_back({tiling.factors.lanes, tiling.unroll});
  }
  ChooseAccesses(kernel, tiling);
  return {.strategy = tiling,
          .threads = 2 * tiling.rows,
          .shared_bytes = SharedBytes(tiling),
          .blocks = PointCount(kernel, parts.batch) *
                    CeilDiv(PointCount(kernel, parts.m), tiling.rows) *
                    CeilDiv(PointCount(kernel, parts.n), tiling.columns) * tiling.split * products};
}

std::optional<Schedule> ScheduleAttention(const Target& target, const Kernel& scores,
                                          const Kernel& weights, const Kernel& output,
                                          Choices& choices) {
  constexpr int kRows = 64;
  constexpr int kMostKeys = 256;  // A thread holds half as many scores.
  constexpr int kLargestHead = 128;
  constexpr int kFewestVaryingKeys = 128;  // So that short sequences share a kernel.
  constexpr int kSmallestBudget = 4;       // A row is unrolled whole, so its code must be short.
  const Contraction first = ContractionOf(scores);
  const Contraction second = ContractionOf(output);
  const Dim length = weights.extents.back();
  const int64_t keys = std::max<int64_t>(BucketedCount(weights, InnerAxes(weights)),
                                         length.varies() ? kFewestVaryingKeys : 0);
  const int64_t depth = BucketedCount(scores, first.k);
  const int64_t columns = BucketedCount(output, second.n);
  if (keys > kMostKeys || std::max(depth, columns) > kLargestHead ||
      std::min(PointBudget(scores), PointBudget(weights)) < kSmallestBudget) {
    return std::nullopt;
  }
  Attention attention = {.scores_factors = ChooseFactors(scores, kMostLanes, 1),
                         .depth = RoundUp(depth, 16),
                         .keys = RoundUp(keys, 16)};
  const bool in_pairs = length.IsMultipleOf(2) && scores.extents[first.n.last()].IsMultipleOf(2);
  attention.lanes = in_pairs && choices.Either(true) ? 2 : 1;
  MatrixTiling& tiling = attention.output;
  tiling.rows = kRows;
  tiling.columns = static_cast<int>(std::bit_ceil<uint64_t>(RoundUp(columns, 16)));
  ChooseAccesses(output, tiling);

  const int panel_keys = RoundUp(keys, MatrixTiling::kDepth);
  const int bytes =
      RoundUp(depth, MatrixTiling::kDepth) / MatrixTiling::kDepth * PanelBytes(kRows + panel_keys) +
      panel_keys / MatrixTiling::kDepth * PanelBytes(RoundUp(tiling.columns, 64));
  const int fewest_lanes =
      std::min({attention.scores_factors.left.lanes, attention.scores_factors.right.lanes,
                tiling.factors.right.lanes});
  if (bytes > std::min(kPortableSharedBytes, target.shared_bytes) || fewest_lanes < 4)
    return std::nullopt;
  if (!AtMost(length, keys) || !AtMost(PointCount(scores, first.k), depth) ||
      !AtMost(PointCount(output, second.n), columns))
    return std::nullopt;
  const int shared_bytes = std::max(bytes, SumBytes(tiling));
  return Schedule{
      .strategy = std::move(attention),
      .threads = 2 * kRows,
      .shared_bytes = shared_bytes,
      .blocks = PointCount(output, second.batch) * CeilDiv(PointCount(output, second.m), kRows)};
}

}  // namespace subjit::gpu
