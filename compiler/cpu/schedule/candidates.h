// Scheduling for a CPU in two steps: list the legal configs of a dispatch, and apply one.

#ifndef SUBJIT_COMPILER_CPU_SCHEDULE_CANDIDATES_H_
#define SUBJIT_COMPILER_CPU_SCHEDULE_CANDIDATES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/cpu/schedule/schedule.h"
#include "compiler/kernel/choices.h"
#include "compiler/kernel/gemm.h"
#include "compiler/kernel/plan.h"
#include "compiler/kernel/windows.h"
#include "compiler/target/target.h"

namespace subjit::cpu {

struct Config {
  Schedule schedule;
  kernel::VaryingGeometry geometry;

  // For a LoopSchedule: the axes that are first cut into parts, which each point then takes
  // together.
  struct Jammed {
    int axis = 0;
    int parts = 1;
    SUBJIT_FIELDS(axis, parts)
  };
  std::vector<Jammed> jammed;
  kernel::WindowTile windows;

  // The rest is for a TileSchedule, whose `panel_stride` and `fetched` are left to Apply.
  bool swap_operands = false;
  bool pack_panels = false;
  bool copy_rows = false;       // Into a buffer in which they are contiguous along k.
  bool fetch_epilogue = false;  // Even if its tensors are small.

  SUBJIT_FIELDS(schedule, geometry, jammed, windows, swap_operands, pack_panels, copy_rows,
                fetch_epilogue)
};

std::string ToString(const Config& config);

// At most `limit` of them, and at least one. The best guess comes first.
std::vector<Config> Candidates(const Target& target, const kernel::Dispatch& dispatch,
                               const kernel::Plan& plan, int limit);

// The one that `choices` leads to.
Config ChooseConfig(const Target& target, const kernel::Dispatch& dispatch,
                    const kernel::Plan& plan, kernel::Choices& choices);

struct Applied {
  Schedule schedule;
  std::vector<kernel::Dispatch>
      copies;  // Of operands. They run first, and are yet to be scheduled.
};

// Rewrites `dispatch` for one of its candidates, and adds the buffers of its copies to `plan`.
Applied Apply(const Target& target, const Config& config, kernel::Dispatch& dispatch,
              kernel::Plan& plan);

// Whether the right operand has an axis that is long enough for the lanes of register tiles.
bool HasColumnsForLanes(const kernel::Kernel& contraction, const kernel::Gemm& gemm);

// Whether a contraction's operand 0 or 1 will be packed into panels. Only that one may be a
// prologue.
bool PacksOperand(const Target& target, const kernel::Dispatch& contraction, int side,
                  const kernel::Plan& plan);

}  // namespace subjit::cpu

#endif  // SUBJIT_COMPILER_CPU_SCHEDULE_CANDIDATES_H_
