// Takes tensors apart along an axis, and puts them together.

#ifndef SUBJIT_RUNTIME_SESSION_HOST_STACKING_H_
#define SUBJIT_RUNTIME_SESSION_HOST_STACKING_H_

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit::host {

// `size` slices from `start`. It shares the elements.
OwnedTensor PartOf(const OwnedTensor& tensor, int axis, int64_t start, int64_t size);

// The slice at `index`, without that axis. It shares the elements.
OwnedTensor SliceAt(const OwnedTensor& tensor, int axis, int64_t index);

// Joins the values that `declared` took along a new axis, which may count from the end. With none,
// the declaration gives the type.
absl::StatusOr<OwnedTensor> Stack(std::span<const OwnedTensor> slices, int64_t axis,
                                  const GraphValue& declared, void* stream);

}  // namespace subjit::host

#endif  // SUBJIT_RUNTIME_SESSION_HOST_STACKING_H_
