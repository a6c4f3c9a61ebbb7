// Merge sort of unsigned keys. Each thread finds where its stretch of a merge starts in the two
// runs, by a search along a diagonal of the merge path, and then merges that stretch by itself.
#ifndef SUBJIT_COMPILER_GPU_DEVICE_SORT_H_
#define SUBJIT_COMPILER_GPU_DEVICE_SORT_H_

#include "compiler/gpu/device/reduce.h"

namespace subjit {

// A block's part of a row. read(i) gives the key at position i, and write(i, key) takes the result.
template <class Key, class Count, int kThreads, int kEach>
struct SortTile {
  static constexpr Key kLast = ~(Key)0;  // It stands in for keys past an end.
  static constexpr u32 kSize = kThreads * kEach;

  Key* shared;
  Count first;
  Count length;  // Of the row.

  template <class Read, class Write>
  __device__ __forceinline__ void Sort(Read read, Write write) const {
    Key own[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const Count at = first + i * kThreads + threadIdx.x;
      own[i] = read(Min(at, length - 1));
      if (at >= length) own[i] = kLast;
    }
#pragma unroll
    for (int round = 0; round < kEach; ++round) {
#pragma unroll
      for (int i = round % 2; i + 1 < kEach; i += 2) {
        const Key low = Min(own[i], own[i + 1]);
        own[i + 1] = Max(own[i], own[i + 1]);
        own[i] = low;
      }
    }
#pragma unroll 1
    for (u32 width = 1; width < kThreads; width *= 2) {
      Share(own);
      const u32 place = threadIdx.x & (2 * width - 1), start = (threadIdx.x - place) * kEach;
      TakeMerged(start, start + width * kEach, start + 2 * width * kEach, place * kEach, own);
    }
    Finish(own, write);
  }

  // The row is sorted in runs of `run`, and the tile lies within two of them.
  template <class Read, class Write>
  __device__ __forceinline__ void Merge(Count run, Count* cuts, Read read, Write write) const {
    const Count left = first / run / 2 * 2 * run;
    const Count right = left + Min(run, length - left), end = right + Min(run, length - right);
    const u32 size = (u32)Min<Count>(kSize, end - first);
    // For each end of the tile, 32 threads find how many keys before it come from the left run.
    if (threadIdx.x < 64) {
      const Count before = first - left + (threadIdx.x < 32 ? 0 : size);
      Count low = before - Min(before, end - right), high = Min(before, right - left);
      for (Count span = run; span > 0; span /= 32) {
        const Count step = Max<Count>((high - low + 31) / 32, 1);
        const Count at = low + (threadIdx.x % 32 + 1) * step - 1;
        const u32 is_taken = at < high && read(left + at) <= read(right + before - 1 - at);
        low += step * AllReduce<1, 32>(is_taken, nullptr, [](u32 a, u32 b) { return a + b; });
        high = Min(high, low + step - 1);
      }
      if (threadIdx.x % 32 == 0) cuts[threadIdx.x / 32] = low;
    }
    __syncthreads();
    const u32 from_left = (u32)(cuts[1] - cuts[0]);
    const Count starts[] = {left + cuts[0], right + (first - left - cuts[0]) - from_left};
    Key own[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const u32 at = Min<u32>(i * kThreads + threadIdx.x, size - 1);
      own[i] = read((at < from_left ? starts[0] : starts[1]) + at);
    }
#pragma unroll
    for (int i = 0; i < kEach; ++i) shared[i * kThreads + threadIdx.x] = own[i];
    __syncthreads();
    TakeMerged(0, from_left, size, Min<u32>(threadIdx.x * kEach, size), own);
    Finish(own, write);
  }

  __device__ __forceinline__ void Share(const Key (&own)[kEach]) const {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kEach; ++i) shared[threadIdx.x * kEach + i] = own[i];
    __syncthreads();
  }

  // The keys after the `before` smallest of the runs [left, right) and [right, end).
  __device__ __forceinline__ void TakeMerged(u32 left, u32 right, u32 end, u32 before,
                                             Key (&own)[kEach]) const {
    u32 low = before - Min(before, end - right);
    for (u32 high = Min(before, right - left); low < high;) {
      const u32 middle = (low + high) / 2;
      if (shared[left + middle] <= shared[right + before - 1 - middle]) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    u32 i = left + low, j = right + before - low;
    Key a = i < right ? shared[i] : kLast, b = j < end ? shared[j] : kLast;
#pragma unroll
    for (int k = 0; k < kEach; ++k) {
      const bool is_left = a <= b;
      own[k] = is_left ? a : b;
      i += is_left;
      j += !is_left;
      const u32 at = is_left ? i : j;
      const Key next = at < (is_left ? right : end) ? shared[at] : kLast;
      a = is_left ? next : a;
      b = is_left ? b : next;
    }
  }

  template <class Write>
  __device__ __forceinline__ void Finish(const Key (&own)[kEach], Write write) const {
    Share(own);
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const u32 at = i * kThreads + threadIdx.x;
      if (first + at < length) write(first + at, shared[at]);
    }
  }
};

}  // namespace subjit

#endif  // SUBJIT_COMPILER_GPU_DEVICE_SORT_H_
