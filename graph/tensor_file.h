// Tensors in files. The extension chooses the format: NumPy's ".npy", or ONNX's TensorProto, ".pb".

#ifndef SUBJIT_GRAPH_TENSOR_FILE_H_
#define SUBJIT_GRAPH_TENSOR_FILE_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graph/tensor.h"

namespace subjit {

// The tensor owns its memory, so the file may be overwritten afterwards.
absl::StatusOr<Tensor> ReadTensorFile(const std::string& path);

// NumPy has no bfloat16: it is stored as ml_dtypes stores it, as the 2-byte void type.
absl::Status WriteTensorFile(const Tensor& tensor, const std::string& path);

}  // namespace subjit

#endif  // SUBJIT_GRAPH_TENSOR_FILE_H_
