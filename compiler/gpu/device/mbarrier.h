// Hopper's barriers in shared memory, as a ring of stages that one group of waves fills by
// asynchronous copies while others use them.

#ifndef SUBJIT_COMPILER_GPU_DEVICE_MBARRIER_H_
#define SUBJIT_COMPILER_GPU_DEVICE_MBARRIER_H_

#include "compiler/gpu/device/ptx.h"

namespace subjit {

template <int kStages>
struct Ring {
  static constexpr int kBytes = 16 * kStages;

  u32 barriers;  // For each stage, one that says it is full and one that says it is free.
  u32 stage = 0;
  u32 phase = 0;

  // One thread calls it, before a __syncthreads.
  __device__ __forceinline__ void Prepare(u32 copying_threads, u32 reading_waves) const {
#pragma unroll
    for (int i = 0; i < 2 * kStages; ++i) {
      asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barriers + 8 * i),
                   "r"(i % 2 == 0 ? copying_threads : reading_waves)
                   : "memory");
    }
  }

  INLINE void Await(u32 barrier, u32 parity) {
    asm volatile(
        "{ .reg .pred done; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done "
        "bra AGAIN; }" ::"r"(barrier),
        "r"(parity)
        : "memory");
  }

  __device__ __forceinline__ void AwaitFree() const { Await(barriers + 16 * stage + 8, phase ^ 1); }
  // The stage is full once the copies that have been started are done.
  __device__ __forceinline__ void Fill() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barriers + 16 * stage)
                 : "memory");
    Advance();
  }

  __device__ __forceinline__ void AwaitFull() const { Await(barriers + 16 * stage, phase); }
  __device__ __forceinline__ void Free() {
    asm volatile(
        "{ .reg .pred first; setp.eq.u32 first, %1, 0; @first mbarrier.arrive.shared::cta.b64 _, "
        "[%0]; }" ::"r"(barriers + 16 * stage + 8),
        "r"(threadIdx.x % 32)
        : "memory");
    Advance();
  }

  __device__ __forceinline__ void Advance() {
    stage = stage + 1 == kStages ? 0 : stage + 1;
    if (stage == 0) phase ^= 1;
  }
};

}  // namespace subjit

#endif  // SUBJIT_COMPILER_GPU_DEVICE_MBARRIER_H_
