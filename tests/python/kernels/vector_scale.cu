// Vector loads, with a scalar tail.
#include <math.h>

static __device__ float scaled(float x, float scale) { return fmaxf(x * scale, -FLT_MAX); }

__global__ void vector_scale(const float* __restrict__ x, float* __restrict__ y, int size, float scale) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < size / 4) {
    const float4 v = __ldg(reinterpret_cast<const float4*>(x) + i);
    reinterpret_cast<float4*>(y)[i] =
        make_float4(scaled(v.x, scale), scaled(v.y, scale), scaled(v.z, scale), ::scaled(v.w, scale));
  }
  if (i < size % 4) y[size - 1 - i] = scaled(__ldcs(&x[size - 1 - i]), scale);
}
