// Divides each row of 64 bfloat16s by its largest magnitude, which is the second output.
#include <cuda_bf16.h>

__global__ void bfloat_scale(const __nv_bfloat162* x, nv_bfloat162* y, __nv_bfloat16* largest) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const __nv_bfloat162 pair = x[i];
  __nv_bfloat16 top = __hmax(__habs(pair.x), __habs(__high2bfloat16(pair)));
  for (int mask = 1; mask < 32; mask *= 2) top = __hmax(top, __shfl_xor_sync(0xffffffff, top, mask));
  const float2 wide = __bfloat1622float2(pair);
  y[i] = __floats2bfloat162_rn(wide.x / __bfloat162float(top), wide.y / (float)top);
  if (i % 32 == 0) largest[i / 32] = top;
}
