// What attention's two main loops on matrix units share. A wave has 16 rows. The sums of one
// product lie as the left operand of the next needs them, so scores never leave the registers.

#ifndef SUBJIT_COMPILER_GPU_DEVICE_ATTENTION_MATRIX_H_
#define SUBJIT_COMPILER_GPU_DEVICE_ATTENTION_MATRIX_H_

#include "compiler/gpu/device/attention.h"
#include "compiler/gpu/device/mma.h"

namespace subjit {

constexpr f32 kLog2E = 1.44269504f;

// kLines lines of kWidth elements in shared memory. Each 64 elements of all lines are one panel,
// swizzled as in panel.h. To Mma::Load, the lines run along k if kAlongK.
template <class Shape, int kLines, int kWidth, bool kAlongK_ = true>
struct Lines {
  using Element = typename Shape::Element;
  static constexpr bool kAlongK = kAlongK_;
  static constexpr int kPanelBytes = kLines * 128, kPanels = (kWidth + 63) / 64,
                       kBytes = kPanels * kPanelBytes, kPadded = (kWidth + 15) / 16 * 16;

  INLINE u32 At(u32 line, u32 column) {
    return column / 64 * kPanelBytes + line * 128 + (column % 64 * 2 ^ line % 8 * 16);
  }
  INLINE u32 Place(u32 side, u32 k) { return kAlongK ? At(side, k) : At(k, side); }

  // Starts to copy the lines from `first` on, with zeros from `end` on and up to kPadded. Keys and
  // values are kEvenlySpaced, and queries need not be.
  template <int kThreads, bool kEvenlySpaced, class Address, class Count>
  INLINE void Fetch(char* to, const Address& address, Count first, Count end) {
    constexpr int kLanes = Shape::kCopyLanes, kPerLine = 64 / kLanes, kStep = kThreads / kPerLine;
    const u32 own = threadIdx.x % kThreads / kPerLine, within = threadIdx.x % kPerLine * kLanes;
    const auto copy = [&](char* place, const Element* from, bool exists) ALWAYS_INLINE {
#pragma unroll
      for (int left = 0; left < kWidth; left += 64, place += kPanelBytes) {
        const bool is_whole = left + 64 <= kWidth,
                   valid = exists && (is_whole || left + within < kWidth);
        if (!is_whole && left + within >= kPadded) continue;
        if constexpr (kLanes == 1)
          ((Element*)place)->bits = valid ? from[left].bits : 0;
        else
          StartCopy<2 * kLanes>(place, from + left, valid ? 2 * kLanes : 0);
      }
    };
    if constexpr (kEvenlySpaced && kStep % 8 == 0 && kLines % kStep == 0) {
      const s64 pitch = address(1) - address(0);
      const Element* const from = OpaqueAddress(address(first) + own * pitch + within);
      const s32 lines = (s32)(end - first) - (s32)own;
#pragma unroll
      for (int i = 0; i < kLines; i += kStep)
        copy(to + At(own, within) + i * 128, from + i * pitch, i < lines);
    } else {
#pragma unroll 2
      for (u32 line = own; line < kLines; line += kStep) {
        copy(to + At(line, within), address(Min<Count>(first + line, end - 1)) + within,
             first + line < end);
      }
    }
  }
};

// The operands of both products, for kLines rows or keys.
template <class Shape, int kLines, bool kAreKeys>
struct LinePair {
  using First = Lines<Shape, kLines, Shape::kDepth0>;
  using Second = Lines<Shape, kLines, Shape::kDepth1>;
  static constexpr int kBytes = First::kBytes + Second::kBytes;

  template <int kThreads, class A, class B, class Count>
  INLINE void Fetch(char* to, const A& a, const B& b, Count first, Count end) {
    First::template Fetch<kThreads, kAreKeys>(to, a, first, end);
    if constexpr (Shape::kDepth1 > 0)
      Second::template Fetch<kThreads, kAreKeys>(to + First::kBytes, b, first, end);
  }
};

// A thread's two rows, with kAcross squares of sums.
template <class Shape, int kAcross, class Count>
struct MatrixRows {
  static constexpr int kSquares = Shape::kKeys / 16, kLanes = Shape::kScoreLanes;
  using Scores = Mma::Sums[kSquares];

  OnlineRow<Shape, 4, Count> rows[2];
  f32 shrink[2];
  Mma::Sums sums[kAcross];
  Mma::Fragment weights[kSquares];

  template <class Problem>
  __device__ __forceinline__ void Start(const Problem& problem, Count top, Count count) {
#pragma unroll
    for (int half = 0; half < 2; ++half)
      rows[half].Start(problem, top + 8 * half + Mma::LaneRow(), count);
#pragma unroll
    for (int n = 0; n < 8 * kAcross; ++n) sums[n / 8][n % 8] = 0;
  }

  // Turns the products at the keys from `start` on into weights, in x. It leaves the sums alone.
  template <class Problem>
  __device__ __forceinline__ void Weigh(const Problem& problem, Scores& x, const Scores& y,
                                        s32 start, const Sizes<Count>& sizes) {
    const auto key = [&](int n) {
      return start + (s32)Mma::LaneColumn() + n / 8 * 16 + Mma::Column(n % 8);
    };
    const auto apply = [&](const auto& function) ALWAYS_INLINE {
#pragma unroll
      for (int n = 0; n < 8 * kSquares; n += kLanes)
        function(rows[n / 2 % 2].row,
                 HasWholeSteps<Shape>(sizes) ? key(n) : Min(key(n), sizes.keys - kLanes),
                 &x[n / 8][n % 8], &y[n / 8][n % 8]);
    };
    apply(problem.score);
    if (!rows[0].MasksNone(start, sizes.bias) || !rows[1].MasksNone(start, sizes.bias)) {
#pragma unroll
      for (int n = 0; n < 8 * kSquares; ++n)
        x[n / 8][n % 8] = rows[n / 2 % 2].Masked(x[n / 8][n % 8], key(n), sizes.bias);
    }
    if constexpr (Shape::kIsSoftmax) {
      Exponentiate(x, sizes.scale * kLog2E);
      apply(problem.factor);
    }
  }

  // Element n of x is in row n / 2 % 2. Each row has two chains of maxima and of totals.
  __device__ __forceinline__ void Exponentiate(Scores& x, f32 factor) {
    f32 chains[4], shifts[2];
#pragma unroll
    for (int n = 0; n < 8 * kSquares; ++n)
      chains[n % 4] = n < 4 ? x[0][n] : Max(chains[n % 4], x[n / 8][n % 8]);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      shrink[half] = rows[half].Raise(Max(chains[2 * half], chains[2 * half + 1]),
                                      [&](f32 z) { return FastExp2(z * factor); });
      shifts[half] = rows[half].Shift();
    }
    // Rounding the product of a large shift would lose the differences between scores.
    if (Abs(shifts[0]) * factor > 128 || Abs(shifts[1]) * factor > 128) {
#pragma unroll
      for (int n = 0; n < 8 * kSquares; ++n) x[n / 8][n % 8] -= shifts[n / 2 % 2];
      shifts[0] = shifts[1] = 0;
    }
#pragma unroll
    for (int n = 0; n < 8 * kSquares; ++n) {
      f32& score = x[n / 8][n % 8];
      score = FastExp2(MulAdd(score, factor, -shifts[n / 2 % 2] * factor));
      chains[n % 4] = n < 4 ? score : chains[n % 4] + score;
    }
#pragma unroll
    for (int half = 0; half < 2; ++half)
      rows[half].total += chains[2 * half] + chains[2 * half + 1];
  }

  // Makes ready for the values that go with the weights in x.
  __device__ __forceinline__ void Take(const Scores& x) {
#pragma unroll
    for (int n = 0; Shape::kIsSoftmax && n < 8 * kAcross; ++n)
      sums[n / 8][n % 8] *= shrink[n / 2 % 2];
#pragma unroll
    for (int n = 0; n < 4 * kSquares; ++n) {
      weights[n / 4][n % 4] =
          PackPair<kIsBf16<typename Shape::Element>>(x[n / 4][n % 4 * 2], x[n / 4][n % 4 * 2 + 1]);
    }
  }

  template <class Problem>
  __device__ __forceinline__ void Finish(const Problem& problem, f32 scale) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto result = rows[half].Finish(problem, scale);
      if (!rows[half].exists) continue;
#pragma unroll
      for (int i = 0; i < 4 * kAcross; i += Shape::kStoreLanes) {
        const u32 column = i / 2 * 8 + Mma::LaneColumn() + i % 2;
        const f32* const sum = &sums[i / 4][i / 2 % 2 * 4 + 2 * half + i % 2];
        const f32 results[2] = {result(sum[0]), result(sum[Shape::kStoreLanes - 1])};
        if (i / 2 * 8 + 8 <= Shape::kColumns || column < Shape::kColumns)
          problem.store(rows[half].row, column, results);
      }
    }
  }
};

}  // namespace subjit

#endif  // SUBJIT_COMPILER_GPU_DEVICE_ATTENTION_MATRIX_H_
