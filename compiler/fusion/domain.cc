#include "compiler/fusion/domain.h"

#include <optional>
#include <utility>

namespace subjit::fusion {

using kernel::Index;

void Position::Append(Dim dim, Index coordinate) {
  dims.push_back(dim);
  coordinates.push_back(std::move(coordinate));
}

Index Position::Flat(const kernel::Builder& builder) const {
  Index flat = builder.Zero();
  for (int i = 0; i < dims.size(); ++i) flat = std::move(flat) * dims[i] + coordinates[i];
  return flat;
}

Domain::Domain(const Dims& dims, std::span<const int> inner, int whole)
    : dims_(dims), is_inner_(dims.size()), first_whole_(static_cast<int>(dims.size()) - whole) {
  for (int dim : inner) is_inner_[dim] = true;
  for (bool pass : {false, true}) {
    for (int dim = 0; dim < dims.size(); ++dim) {
      if (is_inner_[dim] == pass && !dims[dim].Is(1)) axes_.push_back({dims[dim], dim});
    }
  }
}

kernel::Builder Domain::Begin(kernel::Kind kind) {
  Dims extents;
  int outer_rank = 0;
  loops_.clear();
  for (int axis = 0; axis < axes_.size(); ++axis) {
    if (axes_[axis].unrolled) continue;
    loops_.push_back(axis);
    extents.push_back(axes_[axis].extent);
    if (!is_inner_[axes_[axis].dim]) ++outer_rank;
  }
  kernel::Builder builder(kind, std::move(extents), outer_rank);
  stale_ = false;
  VisitCopy(builder, 0);
  return builder;
}

int Domain::copies() const {
  int64_t count = 1;
  for (const Axis& axis : axes_) count *= axis.unrolled ? axis.extent.value() : 1;
  return static_cast<int>(count);
}

void Domain::VisitCopy(const kernel::Builder& builder, int copy) {
  point_ = {dims_, std::vector<Index>(dims_.size(), builder.Zero())};
  int loop = 0;
  int64_t step = copies();
  for (const Axis& axis : axes_) {
    Index& coordinate = point_.coordinates[axis.dim];
    coordinate = std::move(coordinate) * axis.extent;
    if (axis.unrolled) {
      step /= axis.extent.value();
      coordinate.offset += copy / step % axis.extent.value();
    } else {
      coordinate.strides[loop++] = 1;
    }
  }
  outer_point_ = {};
  for (int dim = 0; dim < dims_.size(); ++dim) {
    if (!is_inner_[dim]) outer_point_.Append(dims_[dim], point_.coordinates[dim]);
  }
}

void Domain::UnrollRuns(const kernel::Builder& builder, const Index& coordinate, Dim length,
                        int max_copies) {
  const std::optional<kernel::Division> runs = builder.DivideExactly(coordinate, length);
  if (!runs) return SplitToDivide(coordinate, length);
  for (int loop = 0; loop < loops_.size() && !stale_; ++loop) {
    Axis& axis = axes_[loops_[loop]];
    if (runs->quotient.strides[loop].Is(0) || axis.extent.varies()) continue;
    stale_ = axis.unrolled = axis.extent * copies() <= max_copies;
  }
}

void Domain::SplitToDivide(const Index& index, Dim divisor) {
  for (int loop = 0; loop < loops_.size() && !stale_; ++loop) {
    const Dim stride = index.strides[loop] < 0 ? -index.strides[loop] : index.strides[loop];
    if (stride == 0 || Same(stride, divisor) || !Divides(stride, divisor)) continue;
    const Dim low = FloorDiv(divisor, stride);
    const int axis = loops_[loop];
    const Axis whole = axes_[axis];
    if (whole.dim >= first_whole_ || Same(whole.extent, low) || !Divides(low, whole.extent))
      continue;
    axes_[axis].extent = low;
    axes_.insert(axes_.begin() + axis, {FloorDiv(whole.extent, low), whole.dim});
    stale_ = true;
  }
}

kernel::Division Domain::Divide(kernel::Builder& builder, const Index& index, Dim divisor) {
  if (auto exact = builder.DivideExactly(index, divisor)) return *std::move(exact);
  SplitToDivide(index, divisor);
  return builder.Divide(index, divisor);
}

// Works on the shortest runs of dims that hold equally many elements on both sides, so that
// coordinates which a reshape does not touch pass through.
std::vector<Index> Domain::Coordinates(kernel::Builder& builder, const Position& position,
                                       const Dims& dims) {
  if (Same(position.dims, dims)) return position.coordinates;
  std::vector<Index> coordinates(dims.size(), builder.Zero());
  int from = 0;
  for (int first = 0; first < dims.size();) {
    Index flat = builder.Zero();
    Dim have = 1;
    Dim want = dims[first];
    int end = first + 1;
    while (!Same(have, want) && (from < position.dims.size() || end < dims.size())) {
      if (from == position.dims.size() || have.example() > want.example()) {
        want *= dims[end++];
        continue;
      }
      const Dim dim = position.dims[from];
      if (!dim.Is(1)) flat = std::move(flat) * dim + position.coordinates[from];
      have *= dim;
      ++from;
    }
    for (int dim = end - 1; dim > first; --dim) {
      if (dims[dim].Is(1)) continue;
      kernel::Division division = Divide(builder, flat, dims[dim]);
      coordinates[dim] = std::move(division.remainder);
      flat = std::move(division.quotient);
    }
    coordinates[first] = std::move(flat);
    first = end;
  }
  return coordinates;
}

}  // namespace subjit::fusion
