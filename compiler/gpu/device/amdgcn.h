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

// The vectors that builtins take.
template <class T, int kLanes>
struct NativeVector {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from an alias.
  typedef T Type __attribute__((vector_size(kLanes * sizeof(T))));
};
template <class T, int kLanes>
INLINE typename NativeVector<T, kLanes>::Type AsNative(const void* words) {
  typename NativeVector<T, kLanes>::Type vector;
  __builtin_memcpy(&vector, words, sizeof vector);
  return vector;
}

// Copies to shared memory wait in registers.
INLINE void CloseCopies() {}
template <int kLeft>
INLINE void AwaitCopies() {}

// ROCm 5's hiprtc lacks this macro. The emulator has its own.
#ifndef HIP_DYNAMIC_SHARED
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];
#endif
INLINE char* BlockMemory() {
  HIP_DYNAMIC_SHARED(char, memory)
  return memory;
}

template <class T>
INLINE const T* OpaqueAddress(const T* place) {
  return place;
}

INLINE f32 FastExp2(f32 x) {
#if __has_builtin(__builtin_amdgcn_exp2f)
  return __builtin_amdgcn_exp2f(x);
#else
  return __builtin_exp2f(x);
#endif
}

template <bool kBf16>
INLINE u32 PackPair(f32 low, f32 high) {
  if constexpr (kBf16) return ToBf16Bits(low) | (u32)ToBf16Bits(high) << 16;
  const _Float16 halves[2] = {(_Float16)low, (_Float16)high};
  return Bitcast<u32>(AsNative<_Float16, 2>(halves));
}

INLINE u32 PermuteBytes(u32 low, u32 high, u32 which) {
  return __builtin_amdgcn_perm(
      high, low,
      (which & 15) | (which & 0xf0) << 4 | (which & 0xf00) << 8 | (which & 0xf000) << 12);
}
INLINE u32 MaskAndFlip(u32 x, u32 mask, u32 flip) { return (x & mask) ^ flip; }
template <int kHalf>
INLINE u32 Twice(u32 pair) {
  const u16 half = pair >> (16 * kHalf), halves[2] = {half, half};
  return Bitcast<u32>(AsNative<u16, 2>(halves));
}
template <bool kBf16>
INLINE u32 MulAddPairs(u32 a, u32 b, u32 c) {
  if constexpr (kBf16) {
    const auto half = [](u32 pair, int i) { return Bitcast<f32>(pair >> (16 * i) << 16); };
    return PackPair<true>(half(a, 0) * half(b, 0) + half(c, 0),
                          half(a, 1) * half(b, 1) + half(c, 1));
  } else {
    const auto x = AsNative<_Float16, 2>(&a), y = AsNative<_Float16, 2>(&b),
               z = AsNative<_Float16, 2>(&c);
    const _Float16 halves[2] = {(_Float16)__builtin_fmaf16(x[0], y[0], z[0]),
                                (_Float16)__builtin_fmaf16(x[1], y[1], z[1])};
    return Bitcast<u32>(AsNative<_Float16, 2>(halves));
  }
}

// A message would need the host to serve calls from the device.
[[noreturn]] INLINE void FailStream(const char* /*message*/, const char* /*where*/) {
  __builtin_trap();
}

}  // namespace subjit

#endif  // SUBJIT_COMPILER_GPU_DEVICE_AMDGCN_H_
