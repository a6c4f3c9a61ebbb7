// Schedules for contractions on matrix units.

#include <algorithm>
#include <span>
#include <vector>

#include "compiler/gpu/schedule/contraction.h"
#include "compiler/gpu/schedule/schedulers.h"
#include "compiler/kernel/copies.h"

namespace subjit::gpu {
namespace {

using kernel::Choices;
using kernel::Kernel;

constexpr int kMostLanes = kGpuVectorBytes / 2;

// The shared memory that holds a step of an operand, and that holds a tile's sums.
int PanelBytes(int side) { return side * MatrixTiling::kStepBytes; }
int SumBytes(const MatrixTiling& tiling) { return tiling.staged_rows * (tiling.columns + 8) * 4; }

int SharedBytes(const MatrixTiling& tiling) {
  return std::max(tiling.stages * PanelBytes(tiling.rows + tiling.columns), SumBytes(tiling));
}

DType OperandType(const Kernel& kernel) {
  return kernel[kernel[FindDot(kernel)].operands[0]].dtype;
}

struct TileOption {
  MatrixTiling tiling;
  int64_t steps = 0;  // Along k, for one block.
  double time = 0;
  double best_case = 0;  // Without the penalty for what may go wrong.
};

// Every legal tile and split, with the time that it should take.
std::vector<TileOption> TileOptions(const Target& target, const GemmSize& size, int dots) {
  constexpr int kFewestSplitSteps = 4;
  constexpr double kLastResort = 1e30;
  const Machine& machine = *target.machine;
  const bool has_wgmma = target.matrix == MatrixInstruction::kWgmma;
  const int64_t all_steps = CeilDiv(size.k, MatrixTiling::kStepBytes / SizeOf(size.dtype)).value();
  std::vector<TileOption> options;
  for (const GemmTile& tile : machine.gemm_tiles) {
    MatrixTiling tiling = {.rows = tile.rows,
                           .columns = tile.columns,
                           .stages = tile.stages,
                           // AMD's shared memory has no room for a whole tile of sums.
                           .staged_rows = target.platform == Platform::kHip ? 32 : tile.rows,
                           .dots = dots};
    if (tile.columns % (64 * dots) != 0) continue;
    // With no second block beside it, a block hides its own waits, which only wgmma can.
    tiling.overlap = SharedBytes(tiling) > kPortableSharedBytes;
    if (SharedBytes(tiling) > target.shared_bytes || (tiling.overlap && !has_wgmma)) continue;
    // Two such blocks would have no registers for a second set of sums (wgmma_bytes.h).
    if (has_wgmma && kFloat8s.contains(size.dtype) && !tiling.overlap &&
        tile.rows + tile.columns >= 256)
      continue;
    const Dim tiles =
        size.batch * CeilDiv(size.m, tile.rows) * CeilDiv(size.n, tile.columns / dots);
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
      options.push_back({tiling, steps, splits_in_vain || may_crowd ? kLastResort : time, time});
    }
  }
  return options;
}

// More stages hide more latency, and fewer leave room for another block. Only a timing can tell.
void ChooseStages(const Target& target, int64_t steps, MatrixTiling& tiling, Choices& choices) {
  constexpr int kFewestToOverlap = 4;
  const auto with = [tiling](int stages) {
    MatrixTiling other = tiling;
    other.stages = stages;
    other.overlap = SharedBytes(other) > kPortableSharedBytes;
    return other;
  };
  std::vector<int> legal;
  for (const int stages : {6, 4, 3}) {
    const MatrixTiling other = with(stages);
    if (stages <= steps + 1 && SharedBytes(other) <= target.shared_bytes &&
        (!other.overlap || stages >= kFewestToOverlap)) {
      legal.push_back(stages);
    }
  }
  if (const int stages = choices.Among(tiling.stages, legal); stages != tiling.stages)
    tiling = with(stages);
}

// Fills in the tile, the stages and the split.
MatrixTiling ChooseTile(const Target& target, const Kernel& kernel, int products,
                        Choices& choices) {
  const Contraction parts = ContractionOf(kernel);
  const auto count = [&](Axes axes) { return BucketedCount(kernel, axes); };
  std::vector<TileOption> options =
      TileOptions(target,
                  {count(parts.batch) * products, count(parts.m), count(parts.n), count(parts.k),
                   OperandType(kernel)},
                  static_cast<int>(Dots(kernel).size()));
  std::iter_swap(options.begin(), std::ranges::min_element(options, {}, &TileOption::time));
  std::ranges::stable_sort(std::span(options).subspan(1), {}, &TileOption::best_case);
  auto [tiling, steps, time, best_case] =
      options[choices.Position(static_cast<int>(options.size()))];
  if (steps + 1 < tiling.stages && !kFloat8s.contains(OperandType(kernel)) &&
      choices.Either(true)) {
    tiling.stages = static_cast<int>(steps) + 1;
    tiling.overlap = false;
  } else if (target.matrix == MatrixInstruction::kWgmma && IsNarrowFloat(OperandType(kernel))) {
    ChooseStages(target, steps, tiling, choices);
  }
  return tiling;
}

// Chooses how a tile of the given size is read, and how its epilogue runs.
void ChooseAccesses(const Kernel& kernel, MatrixTiling& tiling) {
  constexpr int kMostRows = 4;
  const int budget = PointBudget(kernel);
  tiling.factors = ChooseMatrixFactors(kernel, std::min(budget, kMostLanes));
  const int lanes = tiling.factors.lanes;
  const int width = tiling.columns / tiling.dots;
  const int strip = width & -width;
  const int vectors =
      strip * tiling.staged_rows / (2 * tiling.rows * lanes * tiling.split);  // For each thread.
  tiling.unroll = std::max(std::min({vectors, budget / lanes, kMostRows}), 1);
}

// Each row of tiles reads all of the right operands. If those do not stay in the L2 cache, the
// tiles that run at once should form a square.
int ChooseBand(const Machine& machine, const Kernel& kernel, int operands, Choices& choices) {
  constexpr int kBand = 16;
  constexpr int kSmallestBand = 2;
  const Contraction parts = ContractionOf(kernel);
  const Dim bytes = Dim(SizeOf(OperandType(kernel))) * operands * BucketedCount(kernel, parts.n) *
                    BucketedCount(kernel, parts.k);
  return bytes > machine.l2_bytes / 4 ? choices.Among(kBand, {1})
                                      : choices.Among(1, {kSmallestBand});
}

}  // namespace

int64_t BestPartsOfSum(const Target& target, const GemmSize& size) {
  constexpr int64_t kShortestPart = 512;
  const Machine& machine = *target.machine;
  const auto time = [&](int64_t parts) {
    const GemmSize part = {size.batch * parts, size.m, size.n, size.k / parts, size.dtype};
    const double own = std::ranges::min(TileOptions(target, part, 1), {}, &TileOption::time).time;
    const double bytes = 8.0 * static_cast<double>((Dim(part.batch) * size.m * size.n).value());
    return parts == 1 ? own : own + machine.kernel_time + bytes / machine.bytes_per_microsecond;
  };
  int64_t best = 1;
  for (int64_t parts = 2; parts <= 2 * machine.compute_units && size.k / parts >= kShortestPart;
       parts *= 2) {
    if (time(parts) < time(best)) best = parts;
  }
  return best;
}

bool SuitsMatrixUnits(const Target& target, const Kernel& contraction) {
  if (target.matrix == MatrixInstruction::kNone) return false;
  if (MultipliesBytes(contraction)) return true;
  const kernel::Node& dot = contraction[FindDot(contraction)];
  const DType dtype = OperandType(contraction);
  if (contraction[dot.operands[1]].dtype != dtype || ComputeType(dot.dtype) != DType::kFloat32)
    return false;
  if (dtype != DType::kFloat32) return IsNarrowFloat(dtype);
  // Only the plain tiles keep the digits of a longer sum, or unpack weights to float32.
  constexpr int64_t kLongestSum = 1 << 14;
  return IsMfma(target.matrix) &&
         std::ranges::none_of(dot.operands,
                              [&](kernel::NodeId id) { return Dequantizes(contraction, id); }) &&
         AtMost(PointCount(contraction, InnerAxes(contraction)), kLongestSum);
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
  const auto is_even = [&](const Factors::Operand& operand, Axes side) {
    return target.platform == Platform::kCuda && operand.along_k && side.size() == 1 &&
           operand.lanes * SizeOf(OperandType(kernel)) >= kGpuVectorBytes / 2;
  };
  tiling.factors.left.is_even = is_even(tiling.factors.left, parts.m);
  tiling.factors.right.is_even = is_even(tiling.factors.right, parts.n);
  tiling.band = ChooseBand(*target.machine, kernel, products * tiling.dots, choices);
  return {.strategy = tiling,
          .threads = 2 * tiling.rows,
          .shared_bytes = SharedBytes(tiling),
          .blocks = PointCount(kernel, parts.batch) *
                    CeilDiv(PointCount(kernel, parts.m), tiling.rows) *
                    CeilDiv(PointCount(kernel, parts.n), tiling.columns / tiling.dots) *
                    tiling.split * products};
}

}  // namespace subjit::gpu
