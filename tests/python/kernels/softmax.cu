// Dynamic shared memory, and the standard library. Each warp takes a row.
#include <algorithm>
#include <cmath>
#include <limits>

__global__ void softmax(const float* __restrict__ x, float* __restrict__ y, int rows, int columns) {
  extern __shared__ __align__(16) float held[];
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  if (row >= rows) return;
  float* mine = held + threadIdx.y * columns;
  float top = -std::numeric_limits<float>::infinity(), sum = 0;
  for (int i = threadIdx.x; i < columns; i += 32) top = std::max(top, mine[i] = x[row * columns + i]);
  for (int mask = 16; mask > 0; mask >>= 1) top = std::fmax(top, __shfl_xor_sync(~0u, top, mask));
  for (int i = threadIdx.x; i < columns; i += 32) sum += mine[i] = std::exp(mine[i] - top);
  for (int mask = 16; mask > 0; mask >>= 1) sum += __shfl_xor_sync(~0u, sum, mask);
  __syncwarp();
  for (int i = 31 - threadIdx.x; i < columns; i += 32) y[row * columns + i] = mine[i] / sum;
}
