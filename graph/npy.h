// NumPy's file format, versions 1.0 to 3.0.

#ifndef SUBJIT_GRAPH_NPY_H_
#define SUBJIT_GRAPH_NPY_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "graph/tensor.h"

namespace subjit {

// Copies the elements into row-major order and this machine's byte order.
absl::StatusOr<Tensor> ParseNpy(std::string_view bytes);

// All of the file that comes before the tensor's bytes.
std::string NpyHeader(const Tensor& tensor);

}  // namespace subjit

#endif  // SUBJIT_GRAPH_NPY_H_
