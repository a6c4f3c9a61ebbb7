// How a kernel's loads and stores lie in memory, and reordering its axes to suit them.

#ifndef SUBJIT_COMPILER_GPU_SCHEDULE_ACCESS_H_
#define SUBJIT_COMPILER_GPU_SCHEDULE_ACCESS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "compiler/kernel/analysis.h"
#include "compiler/kernel/kernel.h"
#include "compiler/target/target.h"

namespace subjit::gpu {

inline constexpr int kNoAxis = -1;

// The axes [begin, end) of a kernel, flattened in row-major order.
struct Axes {
  int begin = 0;
  int end = 0;

  int size() const { return end - begin; }
  int last() const { return size() == 0 ? kNoAxis : end - 1; }
  bool contains(int axis) const { return begin <= axis && axis < end; }
  kernel::AxisSet set() const { return kernel::AxisBit(end) - kernel::AxisBit(begin); }
};

inline Axes OuterAxes(const kernel::Kernel& kernel) { return {0, kernel.outer_rank}; }
inline Axes InnerAxes(const kernel::Kernel& kernel) { return {kernel.outer_rank, kernel.rank()}; }

Dim PointCount(const kernel::Kernel& kernel, Axes axes);

// PointCount with each varying extent rounded up to a power of two times its known factor. This is
// all that a schedule may know of a varying size. One that would be wrong for more points must also
// ask AtMost.
int64_t BucketedCount(const kernel::Kernel& kernel, Axes axes);

// The loads and stores.
std::vector<kernel::NodeId> Accesses(const kernel::Kernel& kernel);

// The bytes between an access's neighbours along `axis`, if they lie close enough to share a cache
// line, and otherwise kFarApart. That includes not moving at all.
inline constexpr int64_t kFarApart = 64;
int64_t Spacing(const kernel::Kernel& kernel, const kernel::Analysis& analysis,
                kernel::NodeId access, int axis);

// The axis of `axes` that `accesses` best run along, and a score that is 0 if none runs along any.
struct ContiguousAxis {
  int axis = kNoAxis;
  int64_t score = 0;
};
ContiguousAxis MostContiguous(const kernel::Kernel& kernel,
                              std::span<const kernel::NodeId> accesses, Axes axes);

// Whether each `lanes` consecutive points along `axis` can be one aligned access, or two.
bool IsVector(const kernel::Kernel& kernel, const kernel::Analysis& analysis, kernel::NodeId access,
              int axis, int lanes);

// Whether an access with no terms is contiguous along `axis`, and each row starts a vector.
bool HasAlignedRows(const kernel::Kernel& kernel, kernel::NodeId access, int axis, int lanes);

// The most lanes along `axis`, up to `limit`, that `accesses` gain from.
int ChooseLanes(const kernel::Kernel& kernel, std::span<const kernel::NodeId> accesses, int axis,
                int limit);

// About how many instructions a node takes at one point.
int CostOf(const kernel::Node& node);

// The most points that a thread takes at once. Each is a copy of the kernel's code, which costs
// registers and compile time.
int PointBudget(const kernel::Kernel& kernel);

// Moves `axis` to the end of `axes`, which hold it. It does nothing for kNoAxis.
void MoveLast(kernel::Kernel& kernel, int axis, Axes axes);

// The loads that a Transpose schedule turns around, with `axis` as the one before the last.
std::vector<kernel::NodeId> TransposedLoads(const kernel::Kernel& kernel, int axis);

}  // namespace subjit::gpu

#endif  // SUBJIT_COMPILER_GPU_SCHEDULE_ACCESS_H_
