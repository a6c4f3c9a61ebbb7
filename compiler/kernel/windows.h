// Register tiles for windows that overlap, as in depthwise convolutions and pools. A point takes a
// few neighbouring outputs and a whole line of the window at once, so it loads each element once:
//
//   reduce i0<8 | i1<3                     reduce i0<4 | i1<1
//     %0 = load b0[i0 + i1]                  %0 to %3 = load b0[2*i0] to b0[2*i0 + 3]
//     store b1[i0] (reduce Max %0)    ->     store b1[2*i0] (reduce Max (Max %0 %1 %2))
//                                            store b1[2*i0 + 1] (reduce Max (Max %1 %2 %3))
#ifndef SUBJIT_COMPILER_KERNEL_WINDOWS_H_
#define SUBJIT_COMPILER_KERNEL_WINDOWS_H_

#include <cstdint>
#include <optional>

#include "compiler/kernel/kernel.h"

namespace subjit::kernel {

struct WindowTile {
  int axis = 0;      // The outer one along which the windows slide.
  int tap_axis = 0;  // The inner one that moves the same way.
  int count = 1;     // Of outputs.
  SUBJIT_FIELDS(axis, tap_axis, count)
};

// A tile of one output, if the kernel reduces windows that overlap along an axis other than the one
// that vectors lie along.
std::optional<WindowTile> FindWindows(const Kernel& kernel, int vector_axis);

// The count, up to `most`, that takes the fewest loads and products for a row of outputs.
int BestCount(const Kernel& kernel, const WindowTile& tile, int most);

// If the count does not divide the axis, the last tile overlaps the one before it. Requires that it
// is no longer than the axis.
void TileWindows(Kernel& kernel, const WindowTile& tile);

}  // namespace subjit::kernel

#endif  // SUBJIT_COMPILER_KERNEL_WINDOWS_H_
