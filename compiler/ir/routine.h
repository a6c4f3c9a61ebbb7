// Code that subjit calls but does not generate: a host's custom op, or a vendor's library.
//
// A routine takes one buffer per operand and then one per result. On a GPU each is aligned to
// kVectorAlignment.

#ifndef SUBJIT_COMPILER_IR_ROUTINE_H_
#define SUBJIT_COMPILER_IR_ROUTINE_H_

#include <array>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "graph/dtype.h"
#include "graph/tensor.h"
#include "support/encoding.h"

namespace subjit {

// What a host's plan function answers for one node and its inputs' types.
//
// Bundles store these structs, so their fields never change.
struct CustomPlan {
  struct Type {
    int32_t onnx_dtype = 0;
    Shape shape;
    DType dtype() const { return DTypeFromOnnx(onnx_dtype).value_or(DType::kUInt8); }
    SUBJIT_FIELDS(onnx_dtype, shape)
  };
  using Scalar = std::variant<int64_t, double>;

  std::vector<Type> outputs;
  std::string kernel;  // "scale" or "scale<float, 4>".
  std::array<int64_t, 3> grid = {1, 1, 1};
  std::array<int64_t, 3> block = {1, 1, 1};
  int64_t shared_bytes = 0;
  std::vector<Scalar> scalars;
  bool zero_outputs = false;

  SUBJIT_FIELDS(outputs, kernel, grid, block, shared_bytes, scalars, zero_outputs)
};

// A custom op's kernel on a GPU, and its host function on a CPU. Its tensors are dense.
struct CustomCall {
  std::vector<CustomPlan::Type> inputs;
  CustomPlan plan;
  SUBJIT_FIELDS(inputs, plan)
};

// The libraries' routines have a last result of this size, which is their working memory.
inline constexpr int64_t kWorkspaceBytes = 32 << 20;

// cuBLASLt: result[m, n] = the sum over k of left[m, k] * right[k, n], for each of a batch.
struct LibraryProduct {
  // In elements. One of the last two strides is 1, and for the result it is the last.
  struct Matrix {
    int64_t offset = 0;
    int64_t batch_stride = 0;
    int64_t row_stride = 0;
    int64_t column_stride = 0;
    SUBJIT_FIELDS(offset, batch_stride, row_stride, column_stride)
  };

  DType dtype = DType::kFloat32;
  int64_t batch = 1;
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  Matrix left;
  Matrix right;
  Matrix result;

  SUBJIT_FIELDS(dtype, batch, m, n, k, left, right, result)
};

// The three derivatives of a convolution, as ir::Convolution defines them.
enum class ConvolutionDirection : uint8_t {
  kForward,         // (input, weight) -> output
  kBackwardData,    // (output, weight) -> input
  kBackwardWeight,  // (input, output) -> weight
};

// cuDNN: a convolution over two axes, padded alike on both sides. Shapes have their channels
// second, but in memory they are last.
struct LibraryConvolution {
  ConvolutionDirection direction = ConvolutionDirection::kForward;
  DType dtype = DType::kFloat32;
  int32_t groups = 1;
  std::array<int32_t, 4> input = {};
  std::array<int32_t, 4> weight = {};
  std::array<int32_t, 4> output = {};
  std::array<int32_t, 2> padding = {};
  std::array<int32_t, 2> strides = {};
  std::array<int32_t, 2> dilations = {};

  SUBJIT_FIELDS(direction, dtype, groups, input, weight, output, padding, strides, dilations)
};

using Routine = std::variant<CustomCall, LibraryProduct, LibraryConvolution>;

// A multiply-add counts as two. Nothing is known of a custom op's, so they count as none.
double FlopsOf(const Routine& routine);

// One line, for people.
std::string ToString(const Routine& routine);

}  // namespace subjit

#endif  // SUBJIT_COMPILER_IR_ROUTINE_H_
