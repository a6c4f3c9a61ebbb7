// Schedules for the kernels that memory bounds. They aim to have neighbouring threads touch
// neighbouring addresses, with enough loads in flight to cover the latency.

#include <algorithm>
#include <array>
#include <bit>

#include "compiler/gpu/schedule/schedulers.h"
#include "compiler/gpu/schedule/spread_updates.h"

namespace subjit::gpu {

using kernel::Choices;
using kernel::Kernel;
using kernel::NodeId;

namespace {

constexpr int kThreads = 256;
constexpr int kFewestThreads = 128;
constexpr int kMostThreads = 512;  // Each may still have 128 registers.
constexpr int kVectorsInFlight = 4;

// A varying number of inner points counts as at least this, so short ones share a kernel.
constexpr int64_t kSmallestBucket = 128;

int64_t PowerOfTwoAtLeast(int64_t n) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(n)); }

int64_t InnerBucket(const Kernel& kernel) {
  const int64_t count = BucketedCount(kernel, InnerAxes(kernel));
  return PointCount(kernel, InnerAxes(kernel)).varies() ? std::max(count, kSmallestBucket) : count;
}

// Unrolls over all `vectors` of the inner axes if the budget allows, and otherwise loops.
void Unroll(const Kernel& kernel, int64_t vectors, Sweep& sweep, Choices& choices) {
  const int looping_unroll = sweep.lanes == 1 ? 2 * kVectorsInFlight : kVectorsInFlight;
  const int64_t each = CeilDiv(vectors, sweep.team).value();
  const int most = PointBudget(kernel) / sweep.lanes;
  const int64_t covered = each * sweep.team * (sweep.rows ? sweep.lanes : 1);
  sweep.resident = each <= most && choices.Either(true) &&
                   AtMost(PointCount(kernel, InnerAxes(kernel)), covered);
  sweep.unroll = sweep.resident ? static_cast<int>(each) : std::min(most, looping_unroll);
}

Schedule WithTeams(const Kernel& kernel, const Sweep& sweep, int threads) {
  const int points = threads / sweep.team * (sweep.rows ? 1 : sweep.lanes);
  return {.strategy = sweep,
          .threads = threads,
          .blocks = CeilDiv(PointCount(kernel, OuterAxes(kernel)), points)};
}

Schedule ScheduleRows(const Target& target, const Kernel& kernel, Choices& choices) {
  const int budget = PointBudget(kernel);
  const int lanes = ChooseLanes(kernel, Accesses(kernel), InnerAxes(kernel).last(), budget);
  Sweep sweep = {.rows = true, .lanes = choices.Among(lanes, {1})};
  const int64_t vectors = InnerBucket(kernel) / sweep.lanes;
  // Within a wave a larger team is free. Beyond one it takes barriers, so it must be needed.
  const int each = std::min(kVectorsInFlight, budget / sweep.lanes);
  const int64_t wanted =
      std::max(std::min<int64_t>(vectors, target.wave_size), CeilDiv(vectors, each).value());
  sweep.team =
      choices.Among(static_cast<int>(PowerOfTwoAtLeast(std::min<int64_t>(wanted, kMostThreads))),
                    {kFewestThreads, target.wave_size, 4, kMostThreads});
  Unroll(kernel, vectors, sweep, choices);
  return WithTeams(kernel, sweep, std::max(sweep.team, kFewestThreads));
}

Schedule ScheduleColumns(const Machine& machine, const Kernel& kernel, Choices& choices) {
  constexpr int64_t kColumnsPerBlock = 32;  // With fewer, vectors would leave too few blocks.
  constexpr int64_t kNarrowest = 8;         // Neighbours that fill a 32-byte sector.
  const int64_t columns = BucketedCount(kernel, OuterAxes(kernel));
  const int64_t length = InnerBucket(kernel);
  const bool in_vectors = choices.Either(columns >= kColumnsPerBlock * machine.blocks_that_fill());
  // Eight lanes must leave enough threads for small teams, whose results are quick to combine.
  const int widest = columns >= machine.threads_that_fill() / 4 ? 8 : 4;
  const int limit = in_vectors ? std::min(PointBudget(kernel), widest) : 1;
  Sweep sweep = {.lanes = ChooseLanes(kernel, Accesses(kernel), OuterAxes(kernel).last(), limit)};

  // Teams come in few sizes, so that few shapes need a kernel of their own.
  const int64_t vectors = columns / sweep.lanes;
  const int width = static_cast<int>(PowerOfTwoAtLeast(std::min(vectors, kNarrowest)));
  // With several passes, what all threads walk at once must stay in the caches.
  const int64_t for_cache = kernel::Analysis(kernel).stages().size() > 2 ? length / 16 : 0;
  const int64_t wanted =
      std::min(std::max(machine.threads_that_fill() / vectors, std::min<int64_t>(for_cache, 8)),
               length / kVectorsInFlight);
  const std::array teams = {1, 8, 64, kMostThreads / width};
  for (const int team : teams) {
    if (2 * wanted >= team) sweep.team = team;
  }
  sweep.team = choices.Among(sweep.team, teams);
  Unroll(kernel, length, sweep, choices);
  return WithTeams(kernel, sweep, std::max(sweep.team * width, kThreads));
}

// Along rows a team shares each scan. Down columns a thread takes one, and loads ahead.
Schedule ScheduleScan(const Target& target, const Kernel& kernel, Choices& choices) {
  const Axes outer = OuterAxes(kernel);
  const Axes inner = InnerAxes(kernel);
  const std::vector<NodeId> accesses = Accesses(kernel);
  const int budget = PointBudget(kernel);
  Sweep sweep = {.rows = choices.Either(MostContiguous(kernel, accesses, inner).score >=
                                        MostContiguous(kernel, accesses, outer).score)};
  if (sweep.rows) {
    sweep.lanes =
        choices.Among(ChooseLanes(kernel, accesses, inner.last(), std::min(budget, 4)), {1});
    const int64_t vectors = PowerOfTwoAtLeast(InnerBucket(kernel) / sweep.lanes);
    sweep.team = choices.Among(static_cast<int>(std::min<int64_t>(vectors, target.wave_size)), {4});
  }
  const int64_t trips = CeilDiv(InnerBucket(kernel), sweep.team * sweep.lanes).value();
  sweep.unroll = static_cast<int>(std::clamp<int64_t>(
      std::min(budget / sweep.lanes, sweep.rows ? kVectorsInFlight : 2 * kVectorsInFlight), 1,
      trips));
  return WithTeams(kernel, sweep, kFewestThreads);
}

// Of a map's thread. A long map needs 32 bytes of loads from each to keep the memory busy.
int PointsInFlight(const Kernel& kernel, Dim count, const Machine& machine) {
  constexpr int kBytesInFlight = 32;
  constexpr int kMostPoints = 16;
  if (count.varies() || count < kMostPoints * machine.threads_that_fill()) return kVectorsInFlight;
  const kernel::Analysis analysis(kernel);
  int bytes = 0;
  for (const NodeId id : Accesses(kernel)) {
    if (kernel[id].op == kernel::Op::kLoad && analysis.axes(id) == OuterAxes(kernel).set())
      bytes += SizeOf(kernel[id].dtype);
  }
  const int64_t points = bytes == 0 ? 1 : PowerOfTwoAtLeast(CeilDiv(kBytesInFlight, bytes).value());
  return static_cast<int>(std::clamp<int64_t>(points, kVectorsInFlight, kMostPoints));
}

std::optional<Config> ScheduleTranspose(const Kernel& kernel, Choices& choices) {
  const auto fills_square = [&](int axis) {
    return kernel.extents[axis].varies() || kernel.extents[axis] >= Transpose::kSide / 2;
  };
  const int last = kernel.rank() - 1;
  for (int axis = last - 1; axis >= 0; --axis) {
    if (TransposedLoads(kernel, axis).empty() ||
        !choices.Either(fills_square(last) && fills_square(axis)))
      continue;
    const Dim blocks = PointCount(kernel, {0, axis}) * PointCount(kernel, {axis + 1, last}) *
                       CeilDiv(kernel.extents[axis], Transpose::kSide) *
                       CeilDiv(kernel.extents[last], Transpose::kSide);
    return Config{{.strategy = Transpose{}, .threads = kThreads, .blocks = blocks}, axis};
  }
  return std::nullopt;
}

}  // namespace

Config ScheduleMap(const Target& target, const Kernel& kernel, Choices& choices) {
  const Axes axes = OuterAxes(kernel);
  const int budget = PointBudget(kernel);
  if (budget >= kVectorsInFlight) {
    if (std::optional<Config> transpose = ScheduleTranspose(kernel, choices)) return *transpose;
  }

  const Dim count = PointCount(kernel, axes);
  // While most of the GPU would idle, costly points are better spread over more threads.
  const bool spreads = !count.varies() && count <= target.machine->threads_that_fill() / 4 &&
                       budget <= kVectorsInFlight;
  const int lanes = ChooseLanes(kernel, Accesses(kernel), axes.last(), budget);
  Sweep sweep = {.lanes = choices.Among(spreads ? 1 : lanes, {1, lanes})};
  if (choices.Either(count.varies() || count >= target.machine->threads_that_fill())) {
    sweep.unroll =
        std::max(std::min(budget, PointsInFlight(kernel, count, *target.machine)) / sweep.lanes, 1);
  }
  return {{.strategy = sweep,
           .threads = kThreads,
           .blocks = CeilDiv(count, kThreads * sweep.lanes * sweep.unroll)}};
}

Config ScheduleSerial(const Target& target, const Kernel& kernel, Choices& choices) {
  if (ScansInParallel(kernel)) return {ScheduleScan(target, kernel, choices)};
  int64_t owners = 1;
  Sweep sweep;
  if (CanSpreadUpdates(kernel)) {
    sweep.screens = CanScreenUpdates(kernel) && choices.Either(true);
    const int64_t threads = target.machine->threads_that_fill() / (sweep.screens ? 1 : 2);
    const int64_t most = std::min(threads / BucketedCount(kernel, OuterAxes(kernel)),
                                  BucketedCount(kernel, InnerAxes(kernel)));
    // A prime shares out addresses evenly, whatever their stride.
    for (const int64_t prime : {17, 127, 1021, 8191}) {
      if (prime <= most) owners = prime;
    }
    owners = choices.Among(owners, {1, 17});
  }
  const Dim blocks = CeilDiv(owners * PointCount(kernel, OuterAxes(kernel)), kFewestThreads);
  return {.schedule = {.strategy = sweep, .threads = kFewestThreads, .blocks = blocks},
          .owners = owners};
}

Schedule ScheduleReduce(const Target& target, const Kernel& kernel, Choices& choices) {
  const Axes outer = OuterAxes(kernel);
  const Axes inner = InnerAxes(kernel);
  const std::vector<NodeId> accesses = Accesses(kernel);
  // The rows of a pooling window are contiguous, but too short to share out.
  const bool is_window =
      inner.size() > 1 && !kernel.extents.back().varies() && kernel.extents.back() < 8;
  const bool lies_in_rows = !is_window && MostContiguous(kernel, accesses, inner).score >=
                                              MostContiguous(kernel, accesses, outer).score;
  return outer.size() == 0 || choices.Either(lies_in_rows)
             ? ScheduleRows(target, kernel, choices)
             : ScheduleColumns(*target.machine, kernel, choices);
}

Schedule ScheduleSmall(const Kernel& kernel, int threads) {
  if (kernel.kind == kernel::Kind::kSerial) return WithTeams(kernel, Sweep{}, threads);
  const bool rows = kernel.kind == kernel::Kind::kReduce;
  const Axes axes = rows ? InnerAxes(kernel) : OuterAxes(kernel);
  Sweep sweep = {.rows = rows,
                 .lanes = ChooseLanes(kernel, Accesses(kernel), axes.last(), PointBudget(kernel))};
  if (rows) {
    const int64_t vectors = InnerBucket(kernel) / sweep.lanes;
    sweep.team = static_cast<int>(PowerOfTwoAtLeast(std::min<int64_t>(vectors, threads)));
    Choices best;
    Unroll(kernel, vectors, sweep, best);
  }
  return WithTeams(kernel, sweep, threads);
}

Schedule ScheduleSideBySide(const kernel::Dispatch& dispatch) {
  SideBySide all;
  Dim blocks = 0;
  for (size_t i = 0; i <= dispatch.parts.size(); ++i) {
    const Schedule own =
        ScheduleSmall(i == 0 ? dispatch.kernel : dispatch.parts[i - 1], kFewestThreads);
    all.sweeps.push_back(std::get<Sweep>(own.strategy));
    all.blocks.push_back(own.blocks);
    blocks += own.blocks;
  }
  return {.strategy = std::move(all), .threads = kFewestThreads, .blocks = blocks};
}

std::optional<Schedule> ScheduleInterleaved(const Target& target, const Kernel& rows,
                                            const Kernel& columns, Choices& choices) {
  Choices best;
  const Schedule first = ScheduleReduce(target, rows, best);
  const Schedule second = ScheduleReduce(target, columns, best);
  Interleaved both = {std::get<Sweep>(first.strategy), std::get<Sweep>(second.strategy)};
  if (!both.rows.rows || both.columns.rows || first.threads > kThreads ||
      second.threads != kThreads) {
    return std::nullopt;
  }
  // A block that walked its columns alone would fall behind those that walk rows.
  constexpr int kSmallestTeam = 8;
  if (choices.Either(InnerBucket(columns) >= kSmallestTeam * kVectorsInFlight)) {
    both.columns.team = std::max(both.columns.team, kSmallestTeam);
    Unroll(columns, InnerBucket(columns), both.columns, choices);
  }
  both.column_blocks = WithTeams(columns, both.columns, kThreads).blocks;
  both.all_blocks = WithTeams(rows, both.rows, kThreads).blocks + both.column_blocks;
  return Schedule{.strategy = both, .threads = kThreads, .blocks = both.all_blocks};
}

}  // namespace subjit::gpu
