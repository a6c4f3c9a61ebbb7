// Tensors on any device: making them, and copying between them.

#ifndef SUBJIT_RUNTIME_DEVICE_REGISTRY_TRANSFER_H_
#define SUBJIT_RUNTIME_DEVICE_REGISTRY_TRANSFER_H_

#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "runtime/device/streams.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

// A dense copy in host memory. A copy from a GPU is ordered on `stream`, and waited for.
absl::StatusOr<Tensor> CopyToHost(const TensorView& view, void* stream = nullptr);

// Like CopyToHost, but shares the elements if they are already laid out as a Tensor's are.
absl::StatusOr<Tensor> ToHost(const OwnedTensor& tensor, void* stream = nullptr);

// Copies between any two devices and layouts, and waits. The views must have one dtype and shape,
// and must not overlap.
absl::Status CopyTensor(const TensorView& from, const TensorView& to, void* stream = nullptr);

// The copy between two such views as one of evenly spaced rows, if it is that and within one GPU.
std::optional<RowCopy> AsRowCopy(const TensorView& from, const TensorView& to);

// A dense, uninitialized tensor from the device's pool.
absl::StatusOr<OwnedTensor> AllocateTensor(DType dtype, std::span<const int64_t> shape,
                                           DeviceId device);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_DEVICE_REGISTRY_TRANSFER_H_
