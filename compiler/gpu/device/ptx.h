// Every instruction of NVIDIA's that a kernel names, but for Hopper's own. The PTX manual defines
// them.

#ifndef SUBJIT_COMPILER_GPU_DEVICE_PTX_H_
#define SUBJIT_COMPILER_GPU_DEVICE_PTX_H_

#include "compiler/gpu/device/types.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): the driver has it.
extern "C" __device__ void __assertfail(const char* message, const char* file, unsigned line,
                                        const char* function, decltype(sizeof 0) character_bytes);

namespace subjit {

INLINE int ShuffleXor(int x, int mask) { return __shfl_xor_sync(0xffffffffu, x, mask); }

// Fails the stream as a device assert does.
[[noreturn]] INLINE void FailStream(const char* message, const char* where) {
  __assertfail(message, "subjit", 0, where, 1);
  asm volatile("trap;");
  __builtin_unreachable();
}

// Keeps a narrow integer out of 16-bit registers. When the upper bytes of two such registers are
// added, the assembler of CUDA 13.0 loses the sum's sign extension.
INLINE int Whole(int x) {
  asm("" : "+r"(x));
  return x;
}

// Keeps the compiler from working out each address that follows from this one by itself.
template <class T>
INLINE const T* OpaqueAddress(const T* place) {
  asm volatile("" : "+l"(place));
  return place;
}

// a / b, for |a| <= 1 and b in [1, 2]. It has no branch for other values, so several interleave.
INLINE f32 DivideInRange(f32 a, f32 b) {
  f32 inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(b));
  const f32 guess = a * inverse;
  return fmaf(fmaf(-b, guess, a), inverse, guess);
}

INLINE f32 FromF16Bits(u16 x) {
  f32 y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
  return y;
}
INLINE u16 ToF16Bits(f32 x) {
  u16 y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}

// Before this, a kernel may only read what no kernel of its run writes. It then lets the next one
// start, and get as far.
INLINE void GridDependencyWait() {
#if SUBJIT_CAPABILITY >= 90
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

INLINE void LoadEvictFirst(u32 (&x)[4], const void* place) {
  asm volatile("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
               : "l"(place)
               : "memory");
}

#if SUBJIT_CAPABILITY >= 80
template <bool kBf16>
INLINE u32 PackPair(f32 low, f32 high) {
  u32 y;
  if constexpr (kBf16)
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(y) : "f"(high), "f"(low));
  else
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(y) : "f"(high), "f"(low));
  return y;
}
// Within 2 ULP, but a subnormal result is 0.
INLINE f32 FastExp2(f32 x) {
  f32 y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}
// Converting a pair takes an ordinary instruction, where a single value waits for a slow unit.
INLINE u16 ToBf16Bits(f32 x) { return PackPair<true>(0, x) >> 16; }
INLINE f32 Max(f32 a, f32 b) {
  f32 y;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b));
  return y;
}
INLINE f32 Min(f32 a, f32 b) {
  f32 y;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b));
  return y;
}

INLINE char* BlockMemory() {
  extern __shared__ __align__(1024) char memory[];
  return memory;
}
INLINE u32 SharedAddress(const void* place) { return (u32)__cvta_generic_to_shared(place); }

// Starts a copy to shared memory. It reads `given` bytes, and writes zeros for the rest.
template <int kBytes>
INLINE void StartCopy(char* to, const void* from, u32 given) {
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(SharedAddress(to)),
                 "l"(from), "r"(given)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(SharedAddress(to)),
                 "l"(from), "r"(given), "n"(kBytes)
                 : "memory");
  }
}
INLINE void CloseCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int kLeft>
INLINE void AwaitCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kLeft) : "memory");
}

// Four 8 by 8 matrices. Each lane names one row of one of them.
template <bool kTransposed>
INLINE void LoadMatrices(u32 (&x)[4], const char* row) {
#define LOAD(how)                                                                        \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])                          \
               : "r"(SharedAddress(row))                                                 \
               : "memory")
  if constexpr (kTransposed)
    LOAD(".trans");
  else
    LOAD("");
}

#if SUBJIT_CAPABILITY >= 90
// The reverse.
INLINE void StoreMatrices(char* row, const u32 (&x)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%4], {%0, %1, %2, %3};" ::"r"(x[0]),
               "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(SharedAddress(row))
               : "memory");
}
#endif

#define MULTIPLY(how, kind)                                                                      \
  asm("mma.sync.aligned." how " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : kind(sums[0]), kind(sums[1]), kind(sums[2]), kind(sums[3])                               \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
#define MULTIPLY_BYTES(sum, first, second, kind)                                                 \
  if constexpr (!kA && !kB) MULTIPLY("m16n8k32.row.col." sum "." first "." first "." sum, kind); \
  if constexpr (!kA && kB) MULTIPLY("m16n8k32.row.col." sum "." first "." second "." sum, kind); \
  if constexpr (kA && !kB) MULTIPLY("m16n8k32.row.col." sum "." second "." first "." sum, kind); \
  if constexpr (kA && kB) MULTIPLY("m16n8k32.row.col." sum "." second "." second "." sum, kind)

// 16 by 8 sums += a (16 by 16) times b (16 by 8).
template <bool kBf16>
INLINE void MultiplyMatrices(f32* sums, const u32 (&a)[4], u32 b0, u32 b1) {
  if constexpr (kBf16)
    MULTIPLY("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  else
    MULTIPLY("m16n8k16.row.col.f32.f16.f16.f32", "+f");
}
// The same with 32 of k. The flags say whether an operand is signed, or else E5M2.
template <bool kA, bool kB>
INLINE void MultiplyBytes(s32* sums, const u32 (&a)[4], u32 b0, u32 b1) {
  MULTIPLY_BYTES("s32", "u8", "s8", "+r");
}
template <bool kA, bool kB>
INLINE void MultiplyFloat8s(f32* sums, const u32 (&a)[4], u32 b0, u32 b1) {
  MULTIPLY_BYTES("f32", "e4m3", "e5m2", "+f");
}

// Byte i of the result is the one of `low` and then `high` that hex digit i of `which` names.
INLINE u32 PermuteBytes(u32 low, u32 high, u32 which) {
  u32 y;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(y) : "r"(low), "r"(high), "r"(which));
  return y;
}
// One half of a word in both halves, which an instruction on pairs does for nothing.
template <int kHalf>
INLINE u32 Twice(u32 pair) {
  u16 halves[2];
  asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(pair));
  asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(halves[kHalf]));
  return pair;
}
// The compiler would take two instructions for two constants.
INLINE u32 MaskAndFlip(u32 x, u32 mask, u32 flip) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(x) : "r"(mask), "r"(flip));
  return x;
}
template <bool kBf16>
INLINE u32 MulAddPairs(u32 a, u32 b, u32 c) {
  if constexpr (kBf16)
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  else
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}
#endif

#if SUBJIT_CAPABILITY >= 89
INLINE u16 WidenE4M3(u8 x) {
  u32 y;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(y) : "h"((u16)x));
  return (u16)y;
}
#endif

}  // namespace subjit

#endif  // SUBJIT_COMPILER_GPU_DEVICE_PTX_H_
