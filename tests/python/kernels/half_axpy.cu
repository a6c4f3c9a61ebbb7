// Pairs of halves.
#include <cuda_fp16.h>

__global__ void half_axpy(const half2* x, const half2* y, __half2* out, long pairs, float a) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 530
  const long i = blockIdx.x * (long)blockDim.x + threadIdx.x;
  if (i >= pairs) return;
  const half2 sum = __hfma2(__float2half2_rn(a), x[i], y[i]);
  const float2 wide = __half22float2(__hmax2(sum, __half2half2(__float2half(-1.0f))));
  out[i] = __float22half2_rn(make_float2(wide.x * 2, wide.y * 2)) * __floats2half2_rn(1, -1);
#endif
}
