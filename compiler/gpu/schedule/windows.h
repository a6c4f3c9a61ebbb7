// Register tiles for windows that overlap, as in depthwise convolutions and pools. A thread takes a
// few neighbouring outputs and a whole row of the window at once, so it loads each element once:
//
//   reduce i0<8 | i1<3                     reduce i0<4 | i1<1
//     %0 = load b0[i0 + i1]                  %0 to %3 = load b0[2*i0] to b0[2*i0 + 3]
//     store b1[i0] (reduce Max %0)    ->     store b1[2*i0] (reduce Max (Max %0 %1 %2))
//                                            store b1[2*i0 + 1] (reduce Max (Max %1 %2 %3))

#ifndef SUBJIT_COMPILER_GPU_SCHEDULE_WINDOWS_H_
#define SUBJIT_COMPILER_GPU_SCHEDULE_WINDOWS_H_

#include <optional>

#include "compiler/gpu/schedule/candidates.h"
#include "compiler/kernel/choices.h"

namespace subjit::gpu {

// Nothing unless the kernel reduces such windows, and has enough of them.
std::optional<Config> ScheduleWindows(const Target& target, const kernel::Kernel& kernel,
                                      kernel::Choices& choices);

// If `count` does not divide the axis, the last tile overlaps the one before it.
void TileWindows(kernel::Kernel& kernel, int axis, int count);

}  // namespace subjit::gpu

#endif  // SUBJIT_COMPILER_GPU_SCHEDULE_WINDOWS_H_
