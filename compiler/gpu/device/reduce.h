// Reductions over a team of threads.

#ifndef SUBJIT_COMPILER_GPU_DEVICE_REDUCE_H_
#define SUBJIT_COMPILER_GPU_DEVICE_REDUCE_H_

#include "compiler/gpu/device/memory.h"

namespace subjit {

template <class T>
INLINE T Shuffle(T x, int mask) {
  if constexpr (sizeof(T) == 8) {
    const u64 bits = Bitcast<u64>(x);
    const u64 low = (u32)ShuffleXor((int)bits, mask),
              high = (u32)ShuffleXor((int)(bits >> 32), mask);
    return Bitcast<T>(high << 32 | low);
  } else if constexpr (sizeof(T) == 4) {
    return Bitcast<T>(ShuffleXor(Bitcast<int>(x), mask));
  } else {
    return (T)ShuffleXor((int)x, mask);
  }
}

// Combines `x` over a team of kSize threads that are kStride apart, in a fixed order, and gives
// each of them the result. Every thread of the block must call it. A team that spans waves needs
// `exchange`, with an element per thread.
template <int kStride, int kSize, class T, int kLanes, class Combine>
INLINE Vector<T, kLanes> AllReduce(Vector<T, kLanes> x, u64* exchange, Combine combine) {
  constexpr int kSpan = kStride * kSize, kStep = kStride > kWave ? kStride : kWave;
#pragma unroll
  for (int mask = kStride; mask < kSpan && mask < kWave; mask *= 2) {
#pragma unroll
    for (int i = 0; i < kLanes; ++i) x.lane[i] = combine(x.lane[i], Shuffle(x.lane[i], mask));
  }
  if constexpr (kSpan > kStep) {
    auto* const values = (Vector<T, kLanes>*)exchange;
    values[threadIdx.x] = x;
    __syncthreads();
    const u32 first = threadIdx.x & ~(u32)(kSpan - kStep);
    x = values[first];
#pragma unroll
    for (int other = kStep; other < kSpan; other += kStep) {
      const Vector<T, kLanes> more = values[first + other];
#pragma unroll
      for (int i = 0; i < kLanes; ++i) x.lane[i] = combine(x.lane[i], more.lane[i]);
    }
    __syncthreads();
  }
  return x;
}
template <int kStride, int kSize, class T, class Combine>
INLINE T AllReduce(T x, u64* exchange, Combine combine) {
  return AllReduce<kStride, kSize>(Vector<T, 1>{{x}}, exchange, combine).lane[0];
}

// A scan by a team of kSize neighbours in one wave, each with the next term. Returns what comes
// before this thread's, and moves `running` past them all.
template <int kSize, class T, class Combine>
INLINE T ScanTeam(T term, T& running, Combine combine) {
  T before = running;
#pragma unroll
  for (int mask = 1; mask < kSize; mask *= 2) {
    const T other = Shuffle(term, mask);
    if ((threadIdx.x & mask) != 0) before = combine(before, other);
    term = combine(term, other);
  }
  running = combine(running, term);
  return before;
}

// The sum of exp(x - top), where `top` follows the maximum so far. While that is minus infinity,
// every term is 0.
struct RunningSoftmax {
  f32 top = -3.40282347e38f, recent = 0;
  f64 total = 0;
  __device__ __forceinline__ void Raise(f32 maximum) {
    total += recent;
    recent = 0;
    if (maximum > top) total *= Exp(top - maximum), top = maximum;
  }
  __device__ __forceinline__ void Take(f32 x) { recent += Exp(x - top); }
  __device__ __forceinline__ f32 Sum(f32 maximum) const {
    return (f32)(total + recent) * Exp(top - maximum);
  }
};

}  // namespace subjit

#endif  // SUBJIT_COMPILER_GPU_DEVICE_REDUCE_H_
