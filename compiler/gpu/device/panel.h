// How the operands of matrix units get into shared memory.

#ifndef SUBJIT_COMPILER_GPU_DEVICE_PANEL_H_
#define SUBJIT_COMPILER_GPU_DEVICE_PANEL_H_

#include "compiler/gpu/device/memory.h"

namespace subjit {

// A panel is lines of 64 elements, which run the way that the operand is contiguous. The 16-byte
// pieces of a line are permuted by the line's number, so that 8 lines span all the banks. That is
// the "128-byte swizzle" of the PTX manual.
//
// It holds one step of an operand in shared memory: kSide positions of m or n, by 64 of k. With two
// halves, those are the same positions of two matrices. If kRagged, a line may end within a vector.
template <class Element_, int kSide, int kThreads, bool kAlongK_, int kLanes, bool kRagged,
          class Count, class Offset, int kHalves = 1>
struct Panel {
  using Element = Element_;
  static constexpr bool kAlongK = kAlongK_;
  static constexpr int kBytes = kSide * 128, kPerLine = 64 / kLanes, kLines = kThreads / kPerLine;
  // A thread copies the vectors at kSides positions of the side, by kDepths of k.
  static constexpr int kSides = kSide / (kAlongK ? kLines : 64),
                       kDepths = kAlongK ? 1 : 64 / kLines;
  static constexpr int kHalf = kSide / kHalves;
  const Element* data;
  const Element* second;
  Offset offsets[kSides];
  u32 sides;  // Before the edge.

  INLINE u32 Place(u32 side, u32 k) {
    const u32 line = kAlongK ? side : side / 64 * 64 + k, column = kAlongK ? k : side % 64;
    return line * 128 + (column * 2 ^ line % 8 * 16);
  }
  INLINE u32 Line(int i) { return threadIdx.x / kPerLine + i * kLines; }
  INLINE u32 Side(int i) { return kAlongK ? Line(i) : i * 64 + threadIdx.x % kPerLine * kLanes; }
  INLINE u32 Depth(int j) { return kAlongK ? threadIdx.x % kPerLine * kLanes : Line(j); }

  // An element lies at data[at_side(side) + at_depth(k)].
  template <class AtSide>
  __device__ __forceinline__ Panel(const Element* data, AtSide at_side, Count first, Count count,
                                   const Element* second = nullptr)
      : data(data), second(second), sides(Min<Count>(count - first, kHalf)) {
    const Count last = kAlongK ? count - 1 : (count - 1) / kLanes * kLanes;
#pragma unroll
    for (int i = 0; i < kSides; ++i)
      offsets[i] = at_side(Min<Count>(first + Side(i % (kSides / kHalves)), last));
  }

  // Starts to copy the step at `k`, with zeros from `end` on and past the edge. To repeat the last
  // line instead would have every block queue for it.
  template <class AtDepth>
  __device__ __forceinline__ void Fetch(char* panel, AtDepth at_depth, Count k, Count end) const {
    Element held[kDepths][kSides];  // Single elements cannot be copied asynchronously.
#pragma unroll
    for (int j = 0; j < kDepths; ++j) {
      const bool within = k + Depth(j) < end;
      const Offset offset = at_depth(within ? k + Depth(j) : 0);
#pragma unroll
      for (int i = 0; i < kSides; ++i) {
        const Element* const from =
            (i < kSides / kHalves ? data : second) + (Offset)(offsets[i] + offset);
        const u32 side = Side(i % (kSides / kHalves));
        const bool valid = within && side < sides;
        const u32 count =
            kRagged ? Min<Count>(kAlongK ? end - k - Depth(j) : sides - side, kLanes) : kLanes;
        if constexpr (kLanes == 1)
          held[j][i].bits = valid ? from->bits : 0;
        else
          StartCopy<2 * kLanes>(panel + Place(Side(i), Depth(j)), from, valid ? 2 * count : 0);
      }
    }
    if constexpr (kLanes == 1) {
#pragma unroll
      for (int n = 0; n < kDepths * kSides; ++n) {
        *(Element*)(panel + Place(Side(n % kSides), Depth(n / kSides))) =
            held[n / kSides][n % kSides];
      }
    }
  }
};

}  // namespace subjit

#endif  // SUBJIT_COMPILER_GPU_DEVICE_PANEL_H_
