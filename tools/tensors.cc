#include "tools/tensors.h"

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <utility>

namespace subjit::tools {
namespace {

template <typename T>
std::string FormatAs(const DLTensor& tensor) {
  const Tensor converted = Cast(tensor, DTypeOf<T>());
  std::string text;
  for (const T element : converted.elements<T>()) {
    std::array<char, 32> digits{};
    if (!text.empty()) text += ", ";
    text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), element).ptr);
  }
  return text;
}

}  // namespace

bool IsFloat(DLDataType dtype) { return DTypeName(dtype).find("float") != std::string::npos; }

std::string FormatType(DLDataType dtype, std::span<const int64_t> shape) {
  std::string extents;
  for (const int64_t extent : shape) {
    extents += (extents.empty() ? "" : ",") + std::to_string(extent);
  }
  return DTypeName(dtype) + "[" + extents + "]";
}

std::string FormatType(const Tensor& tensor) { return FormatType(tensor.dtype(), tensor.shape()); }

std::string FormatElements(const Tensor& tensor, size_t first, size_t count) {
  const DLDataType dtype = tensor.dtype();
  const std::array<int64_t, 1> shape = {static_cast<int64_t>(count)};
  DLTensor part = View(tensor.data(), dtype, shape);
  part.byte_offset = first * dtype.bits / 8;
  if (IsFloat(dtype)) return dtype.bits == 64 ? FormatAs<double>(part) : FormatAs<float>(part);
  return dtype.code == kDLUInt ? FormatAs<uint64_t>(part) : FormatAs<int64_t>(part);
}

Tensor Cast(const DLTensor& tensor, DLDataType dtype) {
  Graph graph;
  const ValueId from = graph.AddValue({"from", SUBJIT_VALUE_INPUT, tensor.dtype});
  const ValueId like = graph.AddConstant("like", View(nullptr, dtype, {0}));
  graph.AddOutput(graph.Apply("CastLike", {from, like}));
  return std::move(Session(graph, {{"device", "reference"}}).Run({tensor}).front());
}

Tensor RandomTensor(DLDataType dtype, std::span<const int64_t> shape, uint64_t seed) {
  // The standard fixes what the engine gives, but not what its distributions do.
  std::mt19937_64 engine(seed);
  const bool is_float = IsFloat(dtype);
  Tensor tensor = Tensor::Allocate(DTypeOf<float>(), shape);
  for (float& element : tensor.elements<float>()) {
    const auto bits = static_cast<uint32_t>(engine() >> 40);
    element = is_float ? static_cast<float>(bits) * 0x1p-23F - 1 : static_cast<float>(bits & 1);
  }
  if (SameDType(dtype, tensor.dtype())) return tensor;
  return Cast(tensor, dtype);
}

}  // namespace subjit::tools
