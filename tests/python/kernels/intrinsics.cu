// A row of results for each intrinsic of a 16-bit float. An odd thread takes the pairs' second halves.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <class One, class Two>
__global__ void intrinsics(const One* x, const One* y, float* rows) {
  const int i = threadIdx.x;
  const One a = x[i], b = __ldg(y + i);
  const Two p = reinterpret_cast<const Two*>(x)[i / 2], q(y[i & ~1], y[i | 1]);
  One c = a;
  c += 2.0f;
  c *= b;
  const One ones[] = {a + b, __hsub(a, b), __hmul(a, 0.5f), a / b, -a, c, __hfma(a, b, a),
                      __hmin(a, b), __habs(a), hfloor(a), hceil(a), htrunc(a), hrint(a),
                      (float)__hlt(a, b), (float)__hge(a, b), (float)(a == b), (float)__hisnan(a),
                      __shfl_down_sync(~0u, a, 1, 16)};
  const Two twos[] = {__hadd2(p, q), p - q, __hmul2(p, q), __hneg2(p), __hfma2(p, q, p),
                      __hmax2(p, q), __hgt2(p, q), __hne2(p, q), __lowhigh2highlow(p),
                      __shfl_xor_sync(~0u, p, 2)};
  for (const One& one : ones) (rows += 32)[i - 32] = one;
  for (const Two& two : twos) (rows += 32)[i - 32] = i % 2 ? __high2float(two) : __low2float(two);
}
