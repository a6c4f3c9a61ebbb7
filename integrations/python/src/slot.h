// subjit._core.Slot: a tensor's fixed place in one of the buffers that a launch is given.

#ifndef SUBJIT_INTEGRATIONS_PYTHON_SRC_SLOT_H_
#define SUBJIT_INTEGRATIONS_PYTHON_SRC_SLOT_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "subjit/subjit.hpp"

namespace subjit::python {

struct Slot {
  // It throws unless the tensor lies within its buffer.
  DLTensor In(std::span<const DLTensor> buffers) const {
    int64_t last = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) last += (shape[axis] - 1) * strides.at(axis);
    if (buffer >= buffers.size() || buffers[buffer].ndim != 1 ||
        offset + (last + 1) * dtype.bits / 8 > *buffers[buffer].shape ||
        buffers[buffer].dtype.bits != 8) {
      throw Error(SUBJIT_INVALID_ARGUMENT, "a saved buffer has lost its size or its dtype");
    }
    const DLTensor& whole = buffers[buffer];
    return {.data = static_cast<std::byte*>(whole.data) + whole.byte_offset + offset,
            .device = whole.device,
            .ndim = static_cast<int32_t>(shape.size()),
            .dtype = dtype,
            .shape = const_cast<int64_t*>(shape.data()),
            .strides = const_cast<int64_t*>(strides.data())};
  }

  size_t buffer;
  int64_t offset;  // In bytes.
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  DLDataType dtype;
};

}  // namespace subjit::python

#endif  // SUBJIT_INTEGRATIONS_PYTHON_SRC_SLOT_H_
