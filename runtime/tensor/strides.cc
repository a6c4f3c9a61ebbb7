#include "runtime/tensor/strides.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_join.h"
#include "support/status.h"

namespace subjit {
namespace {

// The axes longer than 1, from the smallest stride to the largest.
Shape AxesByStride(std::span<const int64_t> shape, const Shape& strides) {
  Shape axes;
  for (int64_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) axes.push_back(axis);
  }
  std::ranges::sort(axes, {},
                    [&](int64_t axis) { return std::pair(std::abs(strides[axis]), axis); });
  return axes;
}

struct Loop {
  int64_t count = 1;
  int64_t from_step = 0;
  int64_t to_step = 0;
  int64_t index = 0;
};

}  // namespace

absl::Status CheckLayout(const TensorView& view) {
  SUBJIT_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(view.dtype, view.shape));
  if (view.strides.empty()) return absl::OkStatus();
  if (view.strides.size() != view.shape.size()) {
    return InvalidArgument(FormatType(view.dtype, view.shape), " has ", view.strides.size(),
                           " strides; expected one per dimension, or none");
  }
  double reach = 0;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    reach += std::abs(static_cast<double>(view.strides[axis])) * (view.shape[axis] - 1);
  }
  if (bytes == 0 || reach * SizeOf(view.dtype) <= kMaxTensorBytes) return absl::OkStatus();
  return InvalidArgument("the strides [",
                         absl::StrJoin(view.strides.begin(), view.strides.end(), ","), "] of ",
                         FormatType(view.dtype, view.shape), " reach past a tensor's limit of ",
                         kMaxTensorBytes >> 40, " TiB; they count elements, not bytes");
}

Shape StridesOf(const TensorView& view) {
  return view.strides.empty() ? DenseStrides(view.shape)
                              : Shape(view.strides.begin(), view.strides.end());
}

bool IsDense(const TensorView& view) {
  bool dense = true;
  int64_t size = 1;
  for (size_t axis = view.strides.size(); axis-- > 0;) {
    dense &= view.shape[axis] == 1 || view.strides[axis] == size;
    size *= view.shape[axis];
  }
  return dense || size == 0;
}

Footprint FootprintOf(const TensorView& view) {
  if (IsDense(view)) return {0, ByteSize(view)};
  int64_t lowest = 0;
  int64_t highest = 0;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    const int64_t reach = view.strides[axis] * (view.shape[axis] - 1);
    (reach < 0 ? lowest : highest) += reach;
  }
  return {lowest * SizeOf(view.dtype), (highest - lowest + 1) * SizeOf(view.dtype)};
}

Shape CompactStrides(const TensorView& view) {
  Shape strides = StridesOf(view);
  int64_t size = 1;
  for (const int64_t axis : AxesByStride(view.shape, strides)) {
    strides[axis] = strides[axis] < 0 ? -size : size;
    size *= view.shape[axis];
  }
  return strides;
}

void ForEachBlocks(const TensorView& from, const TensorView& to,
                   absl::FunctionRef<void(const Blocks&)> visit) {
  if (ElementCount(to.shape) == 0) return;
  const Shape from_strides = StridesOf(from);
  const Shape to_strides = StridesOf(to);
  const int64_t element = SizeOf(to.dtype);

  // Innermost first, starting with the bytes of an element. An axis joins the loop inside it if it
  // continues that loop in both views.
  absl::InlinedVector<Loop, 8> loops = {{element, 1, 1}};
  int64_t from_offset = 0;
  int64_t to_offset = 0;
  for (const int64_t axis : AxesByStride(to.shape, to_strides)) {
    Loop loop = {to.shape[axis], from_strides[axis] * element, to_strides[axis] * element};
    if (loop.to_step < 0) {
      from_offset += loop.from_step * (loop.count - 1);
      to_offset += loop.to_step * (loop.count - 1);
      loop = {loop.count, -loop.from_step, -loop.to_step};
    }
    Loop& inner = loops.back();
    if (loop.from_step == inner.from_step * inner.count &&
        loop.to_step == inner.to_step * inner.count) {
      inner.count *= loop.count;
    } else {
      loops.push_back(loop);
    }
  }
  if (loops.size() == 1) loops.emplace_back();

  while (true) {
    visit({from_offset, to_offset, loops[1].from_step, loops[1].to_step, loops[1].count,
           loops[0].count});
    auto loop = loops.begin() + 2;
    for (; loop != loops.end() && ++loop->index == loop->count; ++loop) {
      loop->index = 0;
      from_offset -= loop->from_step * (loop->count - 1);
      to_offset -= loop->to_step * (loop->count - 1);
    }
    if (loop == loops.end()) return;
    from_offset += loop->from_step;
    to_offset += loop->to_step;
  }
}

}  // namespace subjit
