#include "compiler/gpu/passes/join.h"
#include "compiler/gpu/passes/passes.h"
#include "compiler/gpu/schedule/access.h"

namespace subjit::gpu {

void JoinSmallKernels(const Target& target, kernel::Plan& plan) {
  constexpr int64_t kMostSerialSteps = 4;
  // A size that varies may grow, and a kernel of its own can then be scheduled for it.
  const int64_t most_points = target.machine->threads_that_fill() / 4;
  JoinIndependent(
      plan, kernel::Joint::kSideBySide,
      [&](const kernel::Dispatch& /*first*/, const kernel::Dispatch& next) {
        const kernel::Kernel& kernel = next.kernel;
        return (kernel.kind == kernel::Kind::kMap || kernel.kind == kernel::Kind::kSerial) &&
               !AnyVaries(kernel.extents) &&
               PointCount(kernel, InnerAxes(kernel)) <= kMostSerialSteps &&
               Product(kernel.extents) <= most_points && !RunsOnce(next, plan);
      });
}

}  // namespace subjit::gpu
