// The scheduler of each kind of kernel.

#ifndef SUBJIT_COMPILER_CPU_SCHEDULERS_H_
#define SUBJIT_COMPILER_CPU_SCHEDULERS_H_

#include <cstdint>
#include <vector>

#include "compiler/cpu/schedule.h"
#include "compiler/kernel/plan.h"
#include "compiler/kernel/target.h"

namespace subjit::cpu {

using ScheduledCall = kernel::ScheduledCall<Schedule>;

// Work below this many cycles is not worth handing to another core.
inline constexpr double kMinTaskCycles = 8000;

// The size to plan for. It does not follow a varying size, so neither does the code.
inline int64_t Nominal(Dim dim) { return dim.varies() ? dim.multiple_of() * 256 : dim.value(); }

kernel::Geometry SpreadUnits(const Dims& unit_extents, double cycles, int64_t scratch_bytes);

ScheduledCall ScheduleLoops(const Target& target, kernel::Call call);

// Appends the call, after one that packs its operand if that pays.
void ScheduleContraction(const Target& target, kernel::Call call, kernel::Plan& plan,
                         std::vector<ScheduledCall>& calls);

}  // namespace subjit::cpu

#endif  // SUBJIT_COMPILER_CPU_SCHEDULERS_H_
