// Tensors as hosts hold them: on any device, with any strides, at any address.

#ifndef SUBJIT_RUNTIME_TENSOR_TENSOR_VIEW_H_
#define SUBJIT_RUNTIME_TENSOR_TENSOR_VIEW_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "compiler/target/target.h"
#include "graph/dtype.h"
#include "graph/tensor.h"
#include "support/encoding.h"

namespace subjit {

// Where memory lies. The default is the host.
struct DeviceId {
  Platform platform = Platform::kCpu;
  int index = 0;

  bool is_gpu() const { return platform != Platform::kCpu; }
  bool operator==(const DeviceId&) const = default;
  SUBJIT_FIELDS(platform, index)
};

// "cpu", "cuda:0".
std::string ToString(DeviceId device);

// A session's values may also be sequences and optionals (sequence.h).
enum class Holds : uint8_t { kElements, kSequence, kNothing };

// Owns nothing: the elements, the shape and the strides must outlive it.
struct TensorView {
  DType dtype = DType::kFloat32;
  std::span<const int64_t> shape;
  std::span<const int64_t> strides;  // In elements, of any sign. Empty means dense and row-major.
  std::byte* data = nullptr;         // Element [0, ..., 0]. Only a view of an output is written.
  DeviceId device;
  Holds holds = Holds::kElements;  // Otherwise its shape is [0].
};

// Keeps its elements alive. Copies share them.
struct OwnedTensor {
  DType dtype = DType::kFloat32;
  Shape shape;
  Shape strides;  // As in TensorView. Tensors that subjit allocates are dense.
  std::shared_ptr<std::byte> data;
  DeviceId device;
  Holds holds = Holds::kElements;
};

inline TensorView ViewOf(const OwnedTensor& tensor) {
  return {tensor.dtype,      tensor.shape,  tensor.strides,
          tensor.data.get(), tensor.device, tensor.holds};
}

inline TensorView ViewOf(const Tensor& tensor) {
  return {tensor.dtype(), tensor.shape(), {}, tensor.storage().get(), {}};
}

// Shares the tensor's elements.
inline OwnedTensor ToOwned(const Tensor& tensor) {
  return {tensor.dtype(), tensor.shape(), {}, tensor.storage(), {}};
}

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_TENSOR_TENSOR_VIEW_H_
