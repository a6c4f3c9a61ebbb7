// The choice of each layout in schedule.h. These functions reorder the kernel's axes to suit it.

#ifndef SUBJIT_COMPILER_GPU_LAYOUTS_H_
#define SUBJIT_COMPILER_GPU_LAYOUTS_H_

#include <optional>

#include "compiler/gpu/access.h"
#include "compiler/gpu/schedule.h"
#include "compiler/kernel/kernel.h"
#include "compiler/kernel/target.h"

namespace subjit::gpu {

// Each fills in the layout, `threads` and `blocks`.
Schedule ScheduleMap(kernel::Kernel& kernel);
Schedule ScheduleSerial(kernel::Kernel& kernel);
Schedule ScheduleReduce(const Target& target, kernel::Kernel& kernel);

// Nothing if the contraction is too thin for tiles, like a product with a vector.
std::optional<Schedule> ScheduleTiling(kernel::Kernel& kernel);

// The parts of a tiled contraction.
struct Contraction {
  kernel::NodeId dot = kernel::kNoNode;
  Axes batch;
  Axes m;
  Axes n;
  Axes k;
};
Contraction ContractionOf(const kernel::Kernel& kernel, const Tiling& tiling);

}  // namespace subjit::gpu

#endif  // SUBJIT_COMPILER_GPU_LAYOUTS_H_
