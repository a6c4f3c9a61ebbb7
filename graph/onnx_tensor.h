// Between Tensors and ONNX's TensorProto.

#ifndef SUBJIT_GRAPH_ONNX_TENSOR_H_
#define SUBJIT_GRAPH_ONNX_TENSOR_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "graph/external_data.h"
#include "graph/file.h"
#include "graph/tensor.h"

namespace subjit {
namespace pb {
class SparseTensorProto;
class TensorProto;
}  // namespace pb

// The error names an ONNX type that subjit does not have.
absl::StatusOr<DType> ReadDType(int64_t onnx_code);

// Reads the tensors of a message that ParseMessage found in `file`. If that has an owner, a large
// tensor stays there, at whatever alignment protobuf gave it.
class TensorReader {
 public:
  TensorReader(FileBytes file, ExternalData external)
      : file_(std::move(file)), external_(std::move(external)) {}

  // The elements of a tensor with external data are there only after Finish.
  absl::StatusOr<Tensor> Read(const pb::TensorProto& proto);
  absl::StatusOr<Tensor> Read(const pb::SparseTensorProto& proto);
  // Elements that are packed stay so, as a vector of uint8.
  absl::StatusOr<Tensor> ReadAsStored(const pb::TensorProto& proto);

  absl::Status Finish();

  const ExternalData& external() const { return external_; }

 private:
  absl::StatusOr<Tensor> ReadExternal(const pb::TensorProto& proto, DType dtype, Shape shape);

  FileBytes file_;
  ExternalData external_;
};

// Whether a file has several elements in a byte, the first in its low bits.
inline bool IsPacked(DType dtype) { return Info(dtype).bits < 8; }

// The elements as a file has them.
std::string Packed(const Tensor& tensor);

// Sets the dtype and the shape, but not the data.
void WriteTensorType(const Tensor& tensor, pb::TensorProto& proto);

inline std::string_view BytesOf(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.byte_size())};
}

}  // namespace subjit

#endif  // SUBJIT_GRAPH_ONNX_TENSOR_H_
