// The choice of each strategy in schedule.h. Each function fills in the strategy, `threads`,
// `shared_bytes` and `blocks`, and asks `choices` wherever it has more than one legal answer.

#ifndef SUBJIT_COMPILER_GPU_SCHEDULE_SCHEDULERS_H_
#define SUBJIT_COMPILER_GPU_SCHEDULE_SCHEDULERS_H_

#include <optional>
#include <span>

#include "compiler/gpu/schedule/candidates.h"
#include "compiler/kernel/choices.h"

namespace subjit::gpu {

Config ScheduleMap(const Target& target, const kernel::Kernel& kernel, kernel::Choices& choices);
Config ScheduleSerial(const Target& target, const kernel::Kernel& kernel, kernel::Choices& choices);
Schedule ScheduleReduce(const Target& target, const kernel::Kernel& kernel,
                        kernel::Choices& choices);

// Nothing unless the kernel reduces windows that overlap, and has enough of them.
std::optional<Config> ScheduleWindows(const Target& target, const kernel::Kernel& kernel,
                                      kernel::Choices& choices);

// The longest and the shortest runs that a block sorts for later merging.
inline constexpr int64_t kLargestSortTile = 512 * 9;
inline constexpr int64_t kSmallestSortTile = 64 * 3;
Schedule ScheduleSort(const kernel::Kernel& kernel, kernel::Choices& choices);

// Nothing unless the first kernel is best run along rows, and the second down columns.
std::optional<Schedule> ScheduleInterleaved(const Target& target, const kernel::Kernel& rows,
                                            const kernel::Kernel& columns,
                                            kernel::Choices& choices);

// A Sweep with so many threads to a block, for a map, a serial kernel or the reduction of a few
// rows.
Schedule ScheduleSmall(const kernel::Kernel& kernel, int threads);
Schedule ScheduleSideBySide(const kernel::Dispatch& dispatch);

// For a contraction of which IsGemv holds, and its parts.
Schedule ScheduleGemvs(const Target& target, const kernel::Dispatch& dispatch,
                       const kernel::Plan& plan, kernel::Choices& choices);

// For a contraction of which IsTiled holds.
Schedule ScheduleTiling(const Target& target, const kernel::Kernel& kernel,
                        kernel::Choices& choices);

// Whether the target has matrix units for the operands' dtypes.
bool SuitsMatrixUnits(const Target& target, const kernel::Kernel& contraction);

// Into how many products on matrix units to cut a long sum, which another kernel then adds up.
struct GemmSize {
  int64_t batch = 1;
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  DType dtype = DType::kFloat16;  // Of the operands.
};
int64_t BestPartsOfSum(const Target& target, const GemmSize& size);

// For such a contraction and its siblings.
Schedule ScheduleMatrixTiling(const Target& target, const kernel::Kernel& kernel,
                              std::span<const kernel::Kernel> siblings, kernel::Choices& choices);

Schedule SchedulePackedTiling(const Target& target, const kernel::Dispatch& dispatch,
                              const kernel::Plan& plan, kernel::Choices& choices);

Schedule ScheduleAttention(const Target& target, const kernel::Kernel& kernel,
                           kernel::Choices& choices);

}  // namespace subjit::gpu

#endif  // SUBJIT_COMPILER_GPU_SCHEDULE_SCHEDULERS_H_
