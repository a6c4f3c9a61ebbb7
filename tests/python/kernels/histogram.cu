// Atomics on shared and global memory, and on halves.
#include <cuda_fp16.h>
#include <stdint.h>

constexpr int kBins = 16;

__global__ void histogram(const uint8_t* x, int32_t* counts, __half* halves, size_t size) {
  __shared__ int local[kBins];
  if (threadIdx.x < kBins) local[threadIdx.x] = 0;
  __syncthreads();
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < size; i += gridDim.x * blockDim.x) {
    atomicAdd_block(&local[x[i] / kBins], 1);
  }
  __syncthreads();
  if (threadIdx.x < kBins) {
    atomicAdd(&counts[threadIdx.x], local[threadIdx.x]);
    atomicAdd(&halves[threadIdx.x], __int2half_rn(local[threadIdx.x]));
  }
}
