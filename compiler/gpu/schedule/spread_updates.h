#ifndef SUBJIT_COMPILER_GPU_SCHEDULE_SPREAD_UPDATES_H_
#define SUBJIT_COMPILER_GPU_SCHEDULE_SPREAD_UPDATES_H_

#include "compiler/kernel/kernel.h"

namespace subjit::gpu {

// A scatter applies its updates in order, so one thread would wait for memory at each of them. This
// adds an outer axis of owners: each reads all the indices, which is quick, and applies only the
// updates whose address is its own. Updates that meet keep their order, and need no atomics.
void SpreadUpdates(kernel::Kernel& kernel, int64_t owners);

// Whether a serial kernel is such a scatter.
bool CanSpreadUpdates(const kernel::Kernel& kernel);

// Whether each kScreenedUpdates neighbouring outer points of it go to one row, as an embedding's
// gradient does.
inline constexpr int kScreenedUpdates = 32;
bool CanScreenUpdates(const kernel::Kernel& kernel);

}  // namespace subjit::gpu

#endif  // SUBJIT_COMPILER_GPU_SCHEDULE_SPREAD_UPDATES_H_
