// Between DLPack's types and subjit's.

#ifndef SUBJIT_API_DLPACK_H_
#define SUBJIT_API_DLPACK_H_

#include <cstddef>
#include <forward_list>
#include <memory>
#include <span>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graph/dtype.h"
#include "graph/graph.h"
#include "graph/tensor.h"
#include "runtime/tensor/tensor_view.h"
#include "subjit/subjit.h"

namespace subjit::api {

absl::StatusOr<DType> ImportDType(DLDataType dtype);
absl::StatusOr<DeviceId> ImportDevice(DLDevice device);
DLDataType ExportDType(DType dtype);
DLDevice ExportDevice(DeviceId device);

// Each result points into its argument.
absl::StatusOr<TensorView> ImportView(const DLTensor& tensor);
DLTensor ExportView(const TensorView& view);

// Enough for most calls to stay off the heap.
using TensorViews = absl::InlinedVector<TensorView, 16>;
using OwnedTensors = absl::InlinedVector<OwnedTensor, 4>;

// Appends to `views`. An error names the tensor as `noun` and its position.
absl::Status ImportViews(const DLTensor* tensors, size_t count, const char* noun,
                         TensorViews& views);

// The dtype of a sequence or an optional value (subjit.h).
inline constexpr DLDataType kObjectDType = {kDLOpaqueHandle, 64, 1};

// The same for a model's inputs, of which those that are declared so may be sequences or have no
// value. Their views point into `containers`.
absl::Status ImportInputs(const Graph& graph, const DLTensor* tensors, size_t count,
                          TensorViews& views, std::forward_list<OwnedTensor>& containers);

// A dense copy on the host.
absl::StatusOr<Tensor> ImportCopy(const DLTensor& tensor);

// Takes over `tensor`, even if it fails.
absl::StatusOr<OwnedTensor> ImportOwned(DLManagedTensor* tensor);

DLManagedTensor* ExportOwned(OwnedTensor tensor);

// Sets all of `results`, or none.
void ExportOwned(std::span<OwnedTensor> tensors, DLManagedTensor** results);

}  // namespace subjit::api

#endif  // SUBJIT_API_DLPACK_H_
