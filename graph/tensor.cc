#include "graph/tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <new>

#include "absl/strings/str_join.h"
#include "graph/float16.h"
#include "support/status.h"

namespace subjit {
namespace {

constexpr std::align_val_t kAlignment{64};

std::shared_ptr<std::byte> Own(void* memory) {
  return {static_cast<std::byte*>(memory), [](std::byte* p) { ::operator delete(p, kAlignment); }};
}

Tensor AllocateSmall(DType dtype, Shape shape) {
  void* memory = ::operator new(ElementCount(shape) * SizeOf(dtype), kAlignment);
  return {dtype, std::move(shape), Own(memory)};
}

template <typename T>
T Load(const std::byte* data, int64_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof value, sizeof value);
  return value;
}

template <typename T>
void Store(std::byte* data, int64_t index, T value) {
  std::memcpy(data + index * sizeof value, &value, sizeof value);
}

// Truncates `value` into the range of the integer type `dtype`.
int64_t Saturate(double value, DType dtype) {
  if (std::isnan(value)) return 0;
  const int bits = 8 * SizeOf(dtype) - (IsSigned(dtype) ? 1 : 0);
  const double limit = std::ldexp(1.0, bits);
  if (value >= limit) return static_cast<int64_t>(~uint64_t{0} >> (64 - bits));
  if (IsSigned(dtype)) return static_cast<int64_t>(std::max(value, -limit));
  return static_cast<int64_t>(static_cast<uint64_t>(std::max(value, 0.0)));
}

// `value` cut to a double's precision, with the last bit set if any was lost. Rounding that to a
// narrower float gives what rounding `value` itself would.
double RoundToOdd(int64_t value) {
  const auto bits = static_cast<uint64_t>(value);
  const uint64_t magnitude = value < 0 ? -bits : bits;
  const int lost = std::max(64 - std::countl_zero(magnitude) - 53, 0);
  const uint64_t kept = magnitude >> lost;
  const uint64_t odd = kept << lost == magnitude ? kept : kept | 1;
  return std::copysign(static_cast<double>(odd << lost), static_cast<double>(value));
}

}  // namespace

absl::StatusOr<int64_t> CheckedByteSize(DType dtype, std::span<const int64_t> shape) {
  // An empty tensor's other extents are bounded too, since its strides are their products.
  int64_t bytes = SizeOf(dtype);
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) return InvalidArgument(FormatType(dtype, shape), " has a negative extent");
    if (extent == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(bytes, extent, &bytes) || bytes > kMaxTensorBytes) {
      return absl::ResourceExhaustedError(absl::StrCat(FormatType(dtype, shape),
                                                       " is too large: a tensor's limit is ",
                                                       kMaxTensorBytes >> 40, " TiB"));
    }
  }
  return empty ? 0 : bytes;
}

int64_t ElementCount(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

Shape DenseStrides(std::span<const int64_t> shape) {
  Shape strides(shape.size(), 1);
  for (size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

std::string FormatType(DType dtype, std::span<const int64_t> shape) {
  return absl::StrCat(Name(dtype), "[", absl::StrJoin(shape.begin(), shape.end(), ","), "]");
}

absl::StatusOr<Tensor> Tensor::Allocate(DType dtype, Shape shape) {
  SUBJIT_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(dtype, shape));
  void* memory = ::operator new(bytes, kAlignment, std::nothrow);
  if (memory == nullptr) {
    return absl::ResourceExhaustedError(
        absl::StrCat("out of memory: ", FormatType(dtype, shape), " needs ", bytes, " bytes"));
  }
  return Tensor(dtype, std::move(shape), Own(memory));
}

Tensor Tensor::OfDoubles(DType dtype, Shape shape, std::span<const double> values) {
  Tensor tensor = AllocateSmall(dtype, std::move(shape));
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) tensor.SetDouble(i, values[i]);
  return tensor;
}

Tensor Tensor::OfInts(DType dtype, Shape shape, std::span<const int64_t> values) {
  Tensor tensor = AllocateSmall(dtype, std::move(shape));
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) tensor.SetInt(i, values[i]);
  return tensor;
}

double Tensor::GetDouble(int64_t index) const {
  switch (dtype_) {
    case DType::kFloat16:
      return Float16ToDouble(Load<uint16_t>(data(), index));
    case DType::kBFloat16:
      return BFloat16ToDouble(Load<uint16_t>(data(), index));
    case DType::kFloat32:
      return Load<float>(data(), index);
    case DType::kFloat64:
      return Load<double>(data(), index);
    case DType::kUInt64:
      return static_cast<double>(Load<uint64_t>(data(), index));
    default:
      return static_cast<double>(GetInt(index));
  }
}

int64_t Tensor::GetInt(int64_t index) const {
  switch (dtype_) {
    case DType::kBool:
      return Load<uint8_t>(data(), index) != 0 ? 1 : 0;
    case DType::kInt8:
      return Load<int8_t>(data(), index);
    case DType::kInt16:
      return Load<int16_t>(data(), index);
    case DType::kInt32:
      return Load<int32_t>(data(), index);
    case DType::kUInt8:
      return Load<uint8_t>(data(), index);
    case DType::kUInt16:
      return Load<uint16_t>(data(), index);
    case DType::kUInt32:
      return Load<uint32_t>(data(), index);
    case DType::kInt64:
    case DType::kUInt64:
      return Load<int64_t>(data(), index);
    default:
      return IsCoded(dtype_) ? Load<uint8_t>(data(), index)
                             : Saturate(GetDouble(index), DType::kInt64);
  }
}

void Tensor::SetDouble(int64_t index, double value) {
  switch (dtype_) {
    case DType::kFloat16:
      return Store(mutable_data(), index, DoubleToFloat16(value));
    case DType::kBFloat16:
      return Store(mutable_data(), index, DoubleToBFloat16(value));
    case DType::kFloat32:
      return Store(mutable_data(), index, static_cast<float>(value));
    case DType::kFloat64:
      return Store(mutable_data(), index, value);
    case DType::kBool:
      return SetInt(index, value != 0 ? 1 : 0);
    default:
      return SetInt(index, Saturate(value, dtype_));
  }
}

void Tensor::SetInt(int64_t index, int64_t value) {
  if (dtype_ == DType::kFloat64) return SetDouble(index, static_cast<double>(value));
  if (IsFloat(dtype_)) return SetDouble(index, RoundToOdd(value));
  if (dtype_ == DType::kBool) value = value != 0 ? 1 : 0;
  static_assert(std::endian::native == std::endian::little);
  std::memcpy(mutable_data() + index * SizeOf(dtype_), &value, SizeOf(dtype_));
}

}  // namespace subjit
