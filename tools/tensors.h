// Looking at dense host tensors of any dtype.

#ifndef SUBJIT_TOOLS_TENSORS_H_
#define SUBJIT_TOOLS_TENSORS_H_

#include <cstdint>
#include <span>
#include <string>

#include "subjit/subjit.hpp"

namespace subjit::tools {

bool IsFloat(DLDataType dtype);

// "float32[2,3]"
std::string FormatType(DLDataType dtype, std::span<const int64_t> shape);
std::string FormatType(const Tensor& tensor);

// `count` elements from flat position `first` on, separated by commas.
std::string FormatElements(const Tensor& tensor, size_t first, size_t count);

// Converts as ONNX's Cast does.
Tensor Cast(const DLTensor& tensor, DLDataType dtype);

// Floats are uniform in [-1, 1]. Integers are 0 or 1, which are valid indices into almost anything.
Tensor RandomTensor(DLDataType dtype, std::span<const int64_t> shape, uint64_t seed);

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_TENSORS_H_
