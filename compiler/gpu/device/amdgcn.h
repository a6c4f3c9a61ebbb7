// What ptx.h gives on NVIDIA's GPUs, for AMD's.

#ifndef SUBJIT_COMPILER_GPU_DEVICE_AMDGCN_H_
#define SUBJIT_COMPILER_GPU_DEVICE_AMDGCN_H_

#include "compiler/gpu/device/types.h"

namespace subjit {

// Hides where a value came from. Otherwise LLVM merges a product or a fused multiply-add with its
// conversion into v_fma_mixlo_f16, whatever the options, which loses the sign of a zero product and
// skips the rounding to float32.
template <class T>
INLINE T Opaque(T x) {
  asm("" : "+v"(x));
  return x;
}

// The sqrtf of ROCm 5 is approximate and flushes subnormals.
#if __clang_major__ < 18
#define sqrtf(x) (f32) sqrt(Opaque((f64)(x)))
#endif

INLINE int ShuffleXor(int x, int mask) { return __shfl_xor(x, mask); }
INLINE int Whole(int x) { return x; }
INLINE f32 DivideInRange(f32 a, f32 b) { return a / b; }
INLINE f32 FromF16Bits(u16 x) { return (f32)Bitcast<_Float16>(x); }
INLINE u16 ToF16Bits(f32 x) { return Bitcast<u16>((_Float16)Opaque(x)); }
INLINE void GridDependencyWait() {}

// A message would need the host to serve calls from the device.
[[noreturn]] INLINE void FailStream(const char* /*where*/) { __builtin_trap(); }

}  // namespace subjit

#endif  // SUBJIT_COMPILER_GPU_DEVICE_AMDGCN_H_
