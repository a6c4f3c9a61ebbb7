// Where a view's elements lie, and how to walk two views together.

#ifndef SUBJIT_RUNTIME_TENSOR_STRIDES_H_
#define SUBJIT_RUNTIME_TENSOR_STRIDES_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "graph/tensor.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

// Whether the shape and strides are in range and agree in length. The rest of this file requires
// it.
absl::Status CheckLayout(const TensorView& view);

// Whether `view` has elements but no address.
inline bool LacksData(const TensorView& view) {
  if (view.data != nullptr) return false;
  for (const int64_t extent : view.shape) {
    if (extent == 0) return false;
  }
  return true;
}

inline int64_t ByteSize(const TensorView& view) {
  return ElementCount(view.shape) * SizeOf(view.dtype);
}

inline bool IsAligned(const void* address, int power_of_two) {
  return (reinterpret_cast<uintptr_t>(address) & (power_of_two - 1)) == 0;
}

// Its own, or the dense ones that it leaves out.
Shape StridesOf(const TensorView& view);

// Whether it is row-major with no gaps. Strides that never apply do not count.
bool IsDense(const TensorView& view);

// The smallest range of bytes that holds every element.
struct Footprint {
  int64_t offset = 0;  // From TensorView::data. Never positive.
  int64_t bytes = 0;
};
Footprint FootprintOf(const TensorView& view);

// Strides with no gaps, whose axes have the order and directions of the view's.
Shape CompactStrides(const TensorView& view);

// `count` blocks that are contiguous in both of two views. All in bytes, from each view's data.
struct Blocks {
  int64_t from, to;
  int64_t from_step, to_step;
  int64_t count, bytes;
};

// Covers two views of one dtype and shape with blocks as long as can be, in the order of `to`'s
// addresses.
void ForEachBlocks(const TensorView& from, const TensorView& to,
                   absl::FunctionRef<void(const Blocks&)> visit);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_TENSOR_STRIDES_H_
