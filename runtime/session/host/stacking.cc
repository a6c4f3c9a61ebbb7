#include "runtime/session/host/stacking.h"

#include <vector>

#include "runtime/device/registry/transfer.h"
#include "runtime/session/host/kernel.h"
#include "runtime/tensor/strides.h"
#include "support/status.h"

namespace subjit::host {
namespace {

absl::StatusOr<OwnedTensor> DeclaredSlice(const GraphValue& declared) {
  if (!declared.dtype) {
    return InvalidArgument("its body never ran, and does not declare the dtype of \"",
                           declared.name, "\"");
  }
  OwnedTensor slice{*declared.dtype};
  for (const DeclaredDim& dim : declared.shape.value_or(std::vector<DeclaredDim>())) {
    slice.shape.push_back(dim.size.value_or(0));
  }
  return slice;
}

}  // namespace

OwnedTensor PartOf(const OwnedTensor& tensor, int axis, int64_t start, int64_t size) {
  OwnedTensor part = tensor;
  if (part.strides.empty()) part.strides = DenseStrides(part.shape);
  part.shape[axis] = size;
  if (tensor.data != nullptr && ElementCount(part.shape) > 0)
    part.data = {tensor.data, tensor.data.get() + start * part.strides[axis] * SizeOf(part.dtype)};
  if (IsDense(ViewOf(part))) part.strides.clear();
  return part;
}

OwnedTensor SliceAt(const OwnedTensor& tensor, int axis, int64_t index) {
  OwnedTensor slice = PartOf(tensor, axis, index, 1);
  slice.shape.erase(slice.shape.begin() + axis);
  if (!slice.strides.empty()) slice.strides.erase(slice.strides.begin() + axis);
  return slice;
}

absl::StatusOr<OwnedTensor> Stack(std::span<const OwnedTensor> slices, int64_t axis,
                                  const GraphValue& declared, void* stream) {
  SUBJIT_ASSIGN_OR_RETURN(const OwnedTensor first,
                          slices.empty() ? DeclaredSlice(declared) : slices.front());
  SUBJIT_ASSIGN_OR_RETURN(const int at, NormalizeAxis(axis, std::ssize(first.shape) + 1));
  Shape shape = first.shape;
  shape.insert(shape.begin() + at, std::ssize(slices));
  SUBJIT_ASSIGN_OR_RETURN(OwnedTensor stack, AllocateTensor(first.dtype, shape, first.device));
  for (int64_t index = 0; const OwnedTensor& slice : slices) {
    SUBJIT_RETURN_IF_ERROR(CheckHolds(slice, Holds::kElements, "\"" + declared.name + "\""));
    if (slice.dtype != first.dtype || slice.shape != first.shape) {
      return InvalidArgument("\"", declared.name, "\" must keep its type in every iteration, but ",
                             "is both ", FormatType(first.dtype, first.shape), " and ",
                             FormatType(slice.dtype, slice.shape));
    }
    SUBJIT_RETURN_IF_ERROR(CopyTensor(ViewOf(slice), ViewOf(SliceAt(stack, at, index++)), stream));
  }
  return stack;
}

}  // namespace subjit::host
