// The loop axes of a kernel, and positions in tensors in terms of them. For a root of [384] that
// reads a [12, 32] slice of a [12, 40] tensor, the one loop becomes two:
//
//   map i0<384:  load b0[i0 / 32 * 40 + i0 % 32]   ->   map i0<12 i1<32:  load b0[40*i0 + i1]

#ifndef SUBJIT_COMPILER_FUSION_DOMAIN_H_
#define SUBJIT_COMPILER_FUSION_DOMAIN_H_

#include <span>
#include <vector>

#include "compiler/kernel/builder.h"

namespace subjit::fusion {

// An element of a tensor. `dims` may be those of any reshape of it.
struct Position {
  Dims dims;
  std::vector<kernel::Index> coordinates;

  void Append(Dim dim, kernel::Index coordinate);
  kernel::Index Flat(const kernel::Builder& builder) const;
};

// A kernel loops over the dims of one tensor, each as one or more axes.
//
// Reading [384] as [12, 32] takes a division, unless the loop over 384 is two loops. When a reshape
// shows that, the domain splits the axis and goes stale, and the kernel is traced again. In the
// same way a loop over the pieces of a Concat is unrolled: the kernel's body is then traced once
// per copy.
class Domain {
 public:
  // The dims at `inner` become the inner axes. The last `whole` dims are never split.
  Domain(const Dims& dims, std::span<const int> inner, int whole = 0);

  // Starts a trace over the present axes.
  kernel::Builder Begin(kernel::Kind kind);
  bool stale() const { return stale_; }

  // Moves the present point to one of the copies that the unrolled axes make. Begin moves to copy
  // 0.
  int copies() const;
  void VisitCopy(const kernel::Builder& builder, int copy);

  // Tries to unroll the loops that take `coordinate` from one run of `length` to the next.
  void UnrollRuns(const kernel::Builder& builder, const kernel::Index& coordinate, Dim length,
                  int max_copies);

  // The present point: in all the dims, and in the outer ones alone.
  const Position& point() const { return point_; }
  const Position& outer_point() const { return outer_point_; }

  // The coordinates of `position` in a tensor of `dims`, which has as many elements.
  std::vector<kernel::Index> Coordinates(kernel::Builder& builder, const Position& position,
                                         const Dims& dims);

 private:
  struct Axis {
    Dim extent;
    int dim = 0;
    bool unrolled = false;
  };

  void SplitToDivide(const kernel::Index& index, Dim divisor);
  kernel::Division Divide(kernel::Builder& builder, const kernel::Index& index, Dim divisor);

  Dims dims_;
  std::vector<bool> is_inner_;  // Per dim.
  int first_whole_;
  std::vector<Axis> axes_;
  std::vector<int> loops_;  // Per axis of the kernel, its position in `axes_`.
  bool stale_ = false;
  Position point_;
  Position outer_point_;
};

}  // namespace subjit::fusion

#endif  // SUBJIT_COMPILER_FUSION_DOMAIN_H_
