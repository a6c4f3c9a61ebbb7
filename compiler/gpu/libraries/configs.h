// The routines of NVIDIA's libraries. Each struct is the config of a LibraryCall with its name.

#ifndef SUBJIT_COMPILER_GPU_LIBRARIES_CONFIGS_H_
#define SUBJIT_COMPILER_GPU_LIBRARIES_CONFIGS_H_

#include <array>
#include <cstdint>

#include "compiler/ir/function.h"
#include "graph/dtype.h"
#include "support/encoding.h"

namespace subjit::gpu {

// Each has a last result of this size, which is their working memory.
inline constexpr int64_t kWorkspaceBytes = 32 << 20;

// cuBLASLt: result[m, n] = the sum over k of left[m, k] * right[k, n], for each of a batch.
template <typename Size>
struct BasicProduct {
  static constexpr char kName[] = "cublaslt.matmul";

  // In elements. One of the last two strides is 1, and for the result it is the last.
  struct Matrix {
    Size offset = 0;
    Size batch_stride = 0;
    Size row_stride = 0;
    Size column_stride = 0;
    SUBJIT_FIELDS(offset, batch_stride, row_stride, column_stride)
  };

  DType dtype = DType::kFloat32;
  Size batch = 1;
  Size m = 1;
  Size n = 1;
  Size k = 1;
  Matrix left;
  Matrix right;
  Matrix result;

  SUBJIT_FIELDS(dtype, batch, m, n, k, left, right, result)
};

using LibraryProduct = BasicProduct<int64_t>;

// cuDNN: a convolution over two axes, padded alike on both sides. Shapes have their channels
// second, but in memory they are last.
struct LibraryConvolution {
  static constexpr char kName[] = "cudnn.convolution";

  ir::Convolution::Direction direction = ir::Convolution::Direction::kForward;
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

LibraryCall AsCall(const LibraryProduct& product);
LibraryCall AsCall(const LibraryConvolution& convolution);

}  // namespace subjit::gpu

#endif  // SUBJIT_COMPILER_GPU_LIBRARIES_CONFIGS_H_
