// Arguments that an output extends where they lie. compiler/lower/grow.h has the program's side.
//
// Such a tensor fills the start of a larger one, its storage. The views of it that a call takes and
// gives have its shape and the storage's address, but no strides: only the launch that extends it
// may read it through them.

#ifndef SUBJIT_RUNTIME_LAUNCH_GROWING_H_
#define SUBJIT_RUNTIME_LAUNCH_GROWING_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "compiler/ops/signature.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

class Submission;

struct GrowingArgument {
  int argument = 0;
  Growth growth;
  OwnedTensor* storage = nullptr;  // Dense. Only a run needs it, and may replace it.
};

using Growing = std::span<const GrowingArgument>;

// The part of `storage` that has this shape, with its true strides.
OwnedTensor PartOf(const OwnedTensor& storage, std::span<const int64_t> shape);

// Moves that part to new storage of the shape `wanted`, on the submission's device and queue. It
// returns the old memory, which must outlive the submission.
absl::StatusOr<std::shared_ptr<std::byte>> MoveStorage(OwnedTensor& storage,
                                                       std::span<const int64_t> shape,
                                                       const Shape& wanted, Submission& submission);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_GROWING_H_
