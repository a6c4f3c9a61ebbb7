// A template in a namespace, over a grid of three dimensions.
#include <cstdint>
#include <type_traits>

namespace tiles {

template <typename T, int kSide>
__global__ void transpose(const T* x, T* y, int rows, int columns) {
  static_assert(!std::is_same_v<T, bool>);
  __shared__ T tile[kSide][kSide + 1];
  const std::int64_t start = std::int64_t{blockIdx.z} * rows * columns;
  const int top = blockIdx.y * kSide, left = blockIdx.x * kSide;
  if (top + threadIdx.y < rows && left + threadIdx.x < columns) {
    tile[threadIdx.y][threadIdx.x] = x[start + (top + threadIdx.y) * columns + left + threadIdx.x];
  }
  __syncthreads();
  if (left + threadIdx.y < columns && top + threadIdx.x < rows) {
    y[start + (left + threadIdx.y) * rows + top + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
  }
}

}  // namespace tiles
