// The trait of a matrix instruction, here for NVIDIA's mma.m16n8k16. Products and convolutions
// know the instruction only as MatrixUnit.

#ifndef SUBJIT_COMPILER_GPU_DEVICE_MMA_H_
#define SUBJIT_COMPILER_GPU_DEVICE_MMA_H_

#include "compiler/gpu/device/memory.h"

namespace subjit {

template <class Element>
constexpr bool kIsBf16 = false;
template <>
constexpr bool kIsBf16<bf16> = true;

struct Mma {
  // A wave adds the product of two squares of this side to a third.
  static constexpr int kSide = 16;
  static constexpr int kWaveSize = 32;

  // A lane's part of an operand, and of the sums.
  using Fragment = u32[4];
  static constexpr int kSums = 8;
  using Sums = f32[kSums];

  // A lane's sum i is at (LaneRow() + Row(i), LaneColumn() + Column(i)). Each kRun of them are
  // neighbours in a row. From "Matrix Fragments for mma.m16n8k16" in the PTX manual.
  static constexpr int kRun = 2;
  INLINE u32 LaneRow() { return threadIdx.x % 32 / 4; }
  INLINE u32 LaneColumn() { return threadIdx.x % 4 * 2; }
  INLINE constexpr int Row(int i) { return i / 2 % 2 * 8; }
  INLINE constexpr int Column(int i) { return i / 4 * 8 + i % 2; }

  // The square at (side, k) of a Panel.
  template <class Operand>
  INLINE void Load(Fragment& square, const char* panel, u32 side, u32 k) {
    const u32 lane = threadIdx.x % 32, row = lane % 8;
    side += lane / 8 % 2 * 8;
    k += lane / 16 * 8;
    LoadMatrices<!Operand::kAlongK>(
        square,
        panel + (Operand::kAlongK ? Operand::Place(side + row, k) : Operand::Place(side, k + row)));
  }

  template <class Element>
  INLINE void Multiply(Sums& sums, const Fragment& a, const Fragment& b) {
    MultiplyMatrices<kIsBf16<Element>>(sums, a, b[0], b[2]);
    MultiplyMatrices<kIsBf16<Element>>(sums + 4, a, b[1], b[3]);
  }
};

using MatrixUnit = Mma;
static_assert(MatrixUnit::kWaveSize == kWave);

}  // namespace subjit

#endif  // SUBJIT_COMPILER_GPU_DEVICE_MMA_H_
