#include "compiler/gpu/schedule/access.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>

#include "compiler/kernel/simplify.h"

namespace subjit::gpu {

using kernel::Analysis;
using kernel::Kernel;
using kernel::Node;
using kernel::NodeId;
using kernel::Op;

namespace {

// Their squares fit in the 48 KB of shared memory that every GPU has, at 8 bytes an element.
constexpr int kMaxTransposedLoads = 4;

// Buckets stop here, far above any size that a schedule tells apart.
constexpr int64_t kLargestBucket = int64_t{1} << 60;

int ElementBytes(const Kernel& kernel, NodeId access) { return SizeOf(kernel[access].dtype); }

bool HasUnitStride(const Kernel& kernel, const Analysis& analysis, NodeId access, int axis) {
  const std::optional<Dim> stride = analysis.Stride(kernel[access].index, axis);
  return stride && stride->Is(1);
}

// Whether `index` is a multiple of `lanes` wherever the position on `axis` is.
bool StartsVectors(const kernel::Index& index, int axis, int lanes) {
  for (int other = 0; other < index.strides.size(); ++other) {
    if (other != axis && !index.strides[other].IsMultipleOf(lanes)) return false;
  }
  return index.offset.IsMultipleOf(lanes) &&
         std::ranges::all_of(index.terms, [&](const kernel::Index::Term& term) {
           return term.scale.IsMultipleOf(lanes);
         });
}

// Whether a guard is the same at all `lanes` points of each vector along `axis`. A bound on a
// position is, if vectors start at multiples of `lanes` and so does what lies beyond the bound.
bool IsUniform(const Kernel& kernel, const Analysis& analysis, NodeId guard, int axis, int lanes) {
  if (!analysis.DependsOn(guard, axis)) return true;
  const Node& node = kernel[guard];
  if (node.op != Op::kApply) return false;
  if (node.fn == Fn::kAnd || node.fn == Fn::kNot) {
    return std::ranges::all_of(node.operands, [&](NodeId operand) {
      return IsUniform(kernel, analysis, operand, axis, lanes);
    });
  }
  if (node.fn != Fn::kLess) return false;
  const Node& cast = kernel[node.operands[0]];
  const Node& bound = kernel[node.operands[1]];
  if (cast.op != Op::kApply || cast.fn != Fn::kCast || !IsUnsigned(cast.dtype) ||
      bound.op != Op::kConstant || !bound.bits.IsMultipleOf(lanes)) {
    return false;
  }
  const Node& position = kernel[cast.operands[0]];
  return position.op == Op::kIndex && HasUnitStride(kernel, analysis, cast.operands[0], axis) &&
         StartsVectors(position.index, axis, lanes);
}

}  // namespace

Dim PointCount(const Kernel& kernel, Axes axes) {
  return Product(std::span(kernel.extents).subspan(axes.begin, axes.size()));
}

int64_t BucketedCount(const Kernel& kernel, Axes axes) {
  Dim count = 1;
  for (int axis = axes.begin; axis < axes.end; ++axis) {
    const Dim extent = kernel.extents[axis];
    count *= Dim(extent.multiple_of()) * PowerOfTwoAbove(FloorDiv(extent, extent.multiple_of()));
  }
  return std::min(count.value(), kLargestBucket);
}

std::vector<NodeId> Accesses(const Kernel& kernel) {
  std::vector<NodeId> accesses;
  for (NodeId id = 0; id < kernel.size(); ++id) {
    if (kernel[id].op == Op::kLoad || kernel[id].op == Op::kStore) accesses.push_back(id);
  }
  return accesses;
}

int64_t Spacing(const Kernel& kernel, const Analysis& analysis, NodeId access, int axis) {
  if (axis == kNoAxis) return kFarApart;
  const std::optional<Dim> stride = analysis.Stride(kernel[access].index, axis);
  if (!stride || stride->varies() || stride->Is(0)) return kFarApart;
  const int64_t elements = std::min(stride->multiple_of(), kFarApart);
  return std::min(elements * ElementBytes(kernel, access), kFarApart);
}

ContiguousAxis MostContiguous(const Kernel& kernel, std::span<const NodeId> accesses, Axes axes) {
  const Analysis analysis(kernel);
  ContiguousAxis best = {.axis = axes.last()};
  for (int axis = axes.end - 1; axis >= axes.begin; --axis) {
    int64_t score = 0;
    for (NodeId access : accesses) {
      const int64_t spacing = Spacing(kernel, analysis, access, axis);
      if (spacing == kFarApart) continue;
      // An access that moves along more axes touches more memory: a matrix outweighs a vector.
      const int64_t weight = int64_t{1} << (3 * std::min(std::popcount(analysis.axes(access)), 8));
      score += weight * kFarApart * ElementBytes(kernel, access) / spacing;
    }
    if (score > best.score) best = {axis, score};
  }
  return best;
}

bool IsVector(const Kernel& kernel, const Analysis& analysis, NodeId access, int axis, int lanes) {
  const Node& node = kernel[access];
  if (node.fn || lanes * ElementBytes(kernel, access) > 2 * kGpuVectorBytes) return false;
  if (!HasUnitStride(kernel, analysis, access, axis)) return false;
  if (node.guard != kernel::kNoNode && !IsUniform(kernel, analysis, node.guard, axis, lanes)) {
    return false;
  }
  return kernel.extents[axis].IsMultipleOf(lanes) && HasAlignedRows(kernel, access, axis, lanes);
}

bool HasAlignedRows(const Kernel& kernel, NodeId access, int axis, int lanes) {
  const Node& node = kernel[access];
  return kernel.buffers[node.buffer].aligned && node.index.strides[axis].Is(1) &&
         StartsVectors(node.index, axis, lanes);
}

int ChooseLanes(const Kernel& kernel, std::span<const NodeId> accesses, int axis, int limit) {
  if (axis == kNoAxis) return 1;
  const Analysis analysis(kernel);
  kernel::AxisSet all_axes = 0;
  for (const NodeId access : accesses) all_axes |= analysis.axes(access);
  for (int lanes = std::min(limit, kGpuVectorBytes); lanes > 1; lanes /= 2) {
    bool gains = false;
    bool loses = false;
    for (NodeId access : accesses) {
      const bool is_wide = lanes * ElementBytes(kernel, access) > kGpuVectorBytes;
      if (IsVector(kernel, analysis, access, axis, lanes)) {
        // Each half of a wide vector has gaps. That is harmless in a bias, or in a few results.
        gains |= !is_wide;
        loses |= is_wide && analysis.axes(access) == all_axes;
      } else if (HasUnitStride(kernel, analysis, access, axis)) {
        // Lane by lane, a wave's accesses have gaps. The first-level cache hides that for loads.
        loses |= kernel[access].op == Op::kStore || is_wide;
      }
    }
    if (gains && !loses) return lanes;
  }
  return 1;
}

int CostOf(const Node& node) {
  return (SizeOf(node.dtype) == 8 ? 2 : 1) * (node.fn ? Info(*node.fn).cost : 2);
}

int PointBudget(const Kernel& kernel) {
  constexpr uint64_t kUnrolledCost = 2048;
  uint64_t cost = 1;
  for (const Node& node : kernel.nodes) cost += CostOf(node);
  return static_cast<int>(std::bit_floor(std::clamp<uint64_t>(kUnrolledCost / cost, 1, 32)));
}

void MoveLast(Kernel& kernel, int axis, Axes axes) {
  if (axis == kNoAxis) return;
  std::vector<int> order(kernel.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.begin() + axes.end);
  kernel::PermuteAxes(kernel, order);
}

std::vector<NodeId> TransposedLoads(const Kernel& kernel, int axis) {
  const Analysis analysis(kernel);
  const int last = kernel.rank() - 1;
  std::vector<NodeId> loads;
  for (NodeId id : Accesses(kernel)) {
    if (kernel[id].op == Op::kLoad && kernel::Inputs(kernel[id]).empty() &&
        HasUnitStride(kernel, analysis, id, axis) && analysis.DependsOn(id, last) &&
        !HasUnitStride(kernel, analysis, id, last) && loads.size() < kMaxTransposedLoads) {
      loads.push_back(id);
    }
  }
  return loads;
}

}  // namespace subjit::gpu
