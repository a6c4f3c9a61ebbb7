// A GEMM on matrix units. It follows wave_product.h or wgmma.h. A cluster of kSplit blocks takes a
// tile, and each of them a part of k.

#ifndef SUBJIT_COMPILER_GPU_DEVICE_MATRIX_TILE_H_
#define SUBJIT_COMPILER_GPU_DEVICE_MATRIX_TILE_H_

#include "compiler/gpu/device/mma.h"

namespace subjit {

// Copies run kAhead steps ahead, and kOverlap products are still running when a step starts.
template <int kStages, int kOverlap, int kSplit, class Sums, class Left, class Right, class AtLeft,
          class AtRight, class Count>
INLINE void MultiplyTile(Sums& product, const Left& left, AtLeft at_left, const Right& right,
                         AtRight at_right, Count depth) {
  constexpr int kAhead = kStages - 1 - kOverlap, kBytes = Left::kBytes + Right::kBytes;
  const Count each = (depth + 64 * kSplit - 1) / (64 * kSplit) * 64;
  const Count begin = blockIdx.x % kSplit * each, end = Min<Count>(begin + each, depth);
  GridDependencyWait();
  char* const memory = BlockMemory();
  u32 filled = 0, used = 0;
  const auto fetch = [&](Count k) {
    if (k < end) {
      left.Fetch(memory + filled * kBytes, at_left, k, end);
      right.Fetch(memory + filled * kBytes + Left::kBytes, at_right, k, end);
    }
    CloseCopies();
    filled = filled == kStages - 1 ? 0 : filled + 1;
  };
#pragma unroll 1
  for (int step = 0; step < kAhead; ++step) fetch(begin + 64 * step);
#pragma unroll 1
  for (Count k = begin; k < end; k += 64) {
    AwaitCopies<kAhead - 1>();
    product.Publish();
    __syncthreads();
    product.template Start<Left, Right>(memory + used * kBytes,
                                        memory + used * kBytes + Left::kBytes);
    fetch(k + 64 * kAhead);
    product.template Await<kOverlap>();
    used = used == kStages - 1 ? 0 : used + 1;
  }
  product.template Await<0>();
}

// Calls epilogue(m, step, end, n, sums) with the vectors of kUnroll rows that are `step` apart, of
// which those before `end` count. The sums pass through shared memory, so that the epilogue has
// whole vectors, and so that the blocks of a cluster can add up their parts. A tile of two halves
// gives the vectors of the second after those of the first.
template <int kRows, int kColumns, int kSplit, int kLanes, int kUnroll, int kHalves = 1, class Sums,
          class Count, class Epilogue>
INLINE void FinishTile(const Sums& product, Count top, Count left, Count rows, Count columns,
                       Epilogue epilogue) {
  constexpr u32 kPitch = kColumns + 8, kShare = kRows / kSplit;
  constexpr u32 kHalf = kColumns / kHalves, kStrip = kHalf & -kHalf,
                kStep = 2 * kRows * kLanes / kStrip;
  f32* const tile = (f32*)BlockMemory();
  f32* const own = tile + (Sums::Row() + MatrixUnit::LaneRow()) * kPitch + Sums::Column() +
                   MatrixUnit::LaneColumn();
  __syncthreads();
#pragma unroll
  for (int square = 0; square < Sums::kDown * Sums::kAcross; ++square) {
    const int down = square / Sums::kAcross, across = square % Sums::kAcross;
#pragma unroll
    for (int i = 0; i < MatrixUnit::kSums; i += MatrixUnit::kRun) {
      Vector<f32, MatrixUnit::kRun> run;
#pragma unroll
      for (int j = 0; j < MatrixUnit::kRun; ++j) run.lane[j] = product.sums[down][across][i + j];
      Store(own + (down * MatrixUnit::kSide + MatrixUnit::Row(i)) * kPitch +
                across * MatrixUnit::kSide + MatrixUnit::Column(i),
            run);
    }
  }
  if (kSplit > 1)
    SyncCluster();
  else
    __syncthreads();

  const u32 first = blockIdx.x % kSplit * kShare;
  const Count end = Min<Count>(top + first + kShare, rows);
#pragma unroll 1
  for (u32 column = threadIdx.x * kLanes % kStrip; column < kHalf && left + column < columns;
       column += kStrip) {
#pragma unroll 1
    for (u32 row = first + threadIdx.x * kLanes / kStrip; top + row < end; row += kUnroll * kStep) {
      Vector<f32, kLanes> sums[kHalves * kUnroll];
#pragma unroll
      for (int u = 0; u < kHalves * kUnroll; ++u) {
        const f32* const place =
            tile + (row + u % kUnroll * kStep) * kPitch + u / kUnroll * kHalf + column;
        sums[u] = Load<kLanes>(kSplit > 1 ? InBlock(place, 0) : place);
#pragma unroll
        for (int part = 1; part < kSplit; ++part) {
          const Vector<f32, kLanes> more = Load<kLanes>(InBlock(place, part));
#pragma unroll
          for (int j = 0; j < kLanes; ++j) sums[u].lane[j] += more.lane[j];
        }
      }
      epilogue(top + row, (Count)kStep, end, left + column, sums);
    }
  }
  if (kSplit > 1) SyncCluster();
}

}  // namespace subjit

#endif  // SUBJIT_COMPILER_GPU_DEVICE_MATRIX_TILE_H_
