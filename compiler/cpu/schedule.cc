#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/cpu/backend.h"
#include "compiler/cpu/schedulers.h"

namespace subjit::cpu {

kernel::Geometry SpreadUnits(const Dims& unit_extents, double cycles, int64_t scratch_bytes) {
  const int64_t units = Product(unit_extents).value();
  const double share = std::min(1.0, kMinTaskCycles / cycles);
  return {units, static_cast<int64_t>(std::ceil(share * static_cast<double>(units))),
          scratch_bytes};
}

std::vector<ScheduledCall> SchedulePlan(const Target& target, kernel::Plan& plan) {
  std::vector<ScheduledCall> calls;
  for (kernel::Call& call : std::exchange(plan.calls, {})) {
    if (call.kernel.kind == kernel::Kind::kContraction) {
      ScheduleContraction(target, std::move(call), plan, calls);
    } else {
      calls.push_back(ScheduleLoops(target, std::move(call)));
    }
  }
  return calls;
}

std::string ToString(const Schedule& schedule) {
  if (const auto* tiles = std::get_if<TileSchedule>(&schedule)) {
    return absl::StrCat(tiles->rows, "x", tiles->columns(), " register tiles along i",
                        tiles->lane_axis, tiles->depth_block.Is(0) ? "" : ", blocked in depth");
  }
  const auto& loops = std::get<LoopSchedule>(schedule);
  if (loops.lane_axis == kNoAxis) return "one lane";
  return absl::StrCat(loops.lanes, " lanes along i", loops.lane_axis,
                      loops.transposed.empty() ? "" : ", transposed tiles",
                      loops.kept.empty() ? "" : ", rows kept between passes",
                      loops.blocked_sums ? ", blocked sums" : "", loops.streaming ? ", streaming" : "");
}

}  // namespace subjit::cpu
