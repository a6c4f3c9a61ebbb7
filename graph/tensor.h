// Dense tensors in host memory.

#ifndef SUBJIT_GRAPH_TENSOR_H_
#define SUBJIT_GRAPH_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "graph/dtype.h"

namespace subjit {

using Shape = absl::InlinedVector<int64_t, 6>;

// No tensor may be larger. It keeps every offset and product of extents far from overflow.
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 40;

// The bytes of a tensor, or an error if an extent is negative or the size passes kMaxTensorBytes.
absl::StatusOr<int64_t> CheckedByteSize(DType dtype, std::span<const int64_t> shape);

// Requires a shape that CheckedByteSize accepts.
int64_t ElementCount(std::span<const int64_t> shape);

// Row-major strides, in elements.
Shape DenseStrides(std::span<const int64_t> shape);

// "float32[2,3]"
std::string FormatType(DType dtype, std::span<const int64_t> shape);

// A row-major array. Copies share the elements, which in a mapped file may be misaligned.
class Tensor {
 public:
  // An empty float32 vector.
  Tensor() = default;

  // Adopts `data`, which may alias a mapped file or a larger buffer.
  Tensor(DType dtype, Shape shape, std::shared_ptr<std::byte> data)
      : dtype_(dtype), shape_(std::move(shape)), data_(std::move(data)) {}

  // Uninitialized, and aligned to 64 bytes. Fails if the size is invalid or memory runs out.
  static absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape);

  // Small tensors from values that are converted as SetDouble and SetInt do.
  static Tensor OfDoubles(DType dtype, Shape shape, std::span<const double> values);
  static Tensor OfInts(DType dtype, Shape shape, std::span<const int64_t> values);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return ElementCount(shape_); }
  int64_t byte_size() const { return size() * SizeOf(dtype_); }

  const std::byte* data() const { return data_.get(); }
  std::byte* mutable_data() { return data_.get(); }
  const std::shared_ptr<std::byte>& storage() const { return data_; }

  // Element access by flat index, converting as the Cast function does: floats round to nearest
  // even, integers wrap, float to integer saturates and NaN gives 0. A uint64 keeps its bits in an
  // int64. A coded dtype gives and takes its codes.
  double GetDouble(int64_t index) const;
  int64_t GetInt(int64_t index) const;
  void SetDouble(int64_t index, double value);
  void SetInt(int64_t index, int64_t value);

 private:
  DType dtype_ = DType::kFloat32;
  Shape shape_ = {0};
  std::shared_ptr<std::byte> data_;
};

}  // namespace subjit

#endif  // SUBJIT_GRAPH_TENSOR_H_
