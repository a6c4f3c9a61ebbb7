#include "runtime/launch/growing.h"

#include <utility>

#include "runtime/launch/submission.h"
#include "support/status.h"

namespace subjit {

OwnedTensor PartOf(const OwnedTensor& storage, std::span<const int64_t> shape) {
  OwnedTensor part = {
      storage.dtype, {shape.begin(), shape.end()}, {}, storage.data, storage.device};
  if (ElementCount(shape) > 0) part.strides = DenseStrides(storage.shape);
  return part;
}

absl::StatusOr<std::shared_ptr<std::byte>> MoveStorage(OwnedTensor& storage,
                                                       std::span<const int64_t> shape,
                                                       const Shape& wanted,
                                                       Submission& submission) {
  SUBJIT_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(storage.dtype, wanted));
  OwnedTensor next = {storage.dtype, wanted, {}, nullptr, storage.device};
  SUBJIT_ASSIGN_OR_RETURN(next.data, submission.AllocateOutput(bytes));
  SUBJIT_RETURN_IF_ERROR(
      submission.Copy(ViewOf(PartOf(storage, shape)), ViewOf(PartOf(next, shape))));
  return std::exchange(storage, std::move(next)).data;
}

}  // namespace subjit
