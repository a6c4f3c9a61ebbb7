// Makes kernels node by node, sharing equal nodes and tracking the range of every index.

#ifndef SUBJIT_COMPILER_KERNEL_BUILDER_H_
#define SUBJIT_COMPILER_KERNEL_BUILDER_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/kernel/kernel.h"

namespace subjit::kernel {

// Both sides must have the same number of strides.
Index operator+(Index a, const Index& b);
Index operator+(Index a, Dim offset);
Index operator*(Index a, Dim scale);

// The least and the greatest value that an index takes, whatever the guards say.
struct Range {
  Dim low;
  Dim high;

  bool Within(Dim extent) const { return AtMost(0, low) && AtMost(high, extent - 1); }
  bool Misses(Dim extent) const { return AtMost(high, -1) || AtMost(extent, low); }
};

struct Division {
  Index quotient;
  Index remainder;
};

class Builder {
 public:
  Builder(Kind kind, Dims extents, int outer_rank);

  const Kernel& kernel() const { return kernel_; }
  Kernel Finish() && { return std::move(kernel_); }

  int AddBuffer(Buffer buffer);

  Index Zero() const;
  Index Axis(int axis) const;
  Range RangeOf(const Index& index) const;

  // Divides stride by stride, if the remainder then provably lies in [0, divisor).
  std::optional<Division> DivideExactly(const Index& index, Dim divisor) const;
  // Divides at run time. The results mean nothing where `index` is negative.
  Division Divide(const Index& index, Dim divisor);

  // Between an index and an int64 node. Nothing is known of a node's range unless it is affine.
  NodeId Value(const Index& index);
  Index AsIndex(NodeId id) const;

  // Guards for 0 <= index < extent. The second is kNoNode if that always holds.
  NodeId Below(const Index& index, Dim extent);
  NodeId InRange(const Index& index, Dim extent);
  NodeId And(NodeId a, NodeId b);
  // `index` where `in_range`, its guard for `extent`, holds, and 0 elsewhere.
  Index Confine(const Index& index, NodeId in_range, Dim extent);

  NodeId Constant(DType dtype, Dim bits);
  NodeId Apply(Fn fn, DType dtype, std::span<const NodeId> operands);
  NodeId Apply(Fn fn, DType dtype, std::initializer_list<NodeId> operands) {
    return Apply(fn, dtype, std::span(operands.begin(), operands.size()));
  }
  NodeId Load(int buffer, Index index, NodeId guard = kNoNode);
  // A Reduce or a Scan.
  NodeId Accumulate(Op op, Fn combine, NodeId operand);
  NodeId SumOfProducts(NodeId a, NodeId b);
  // A contraction's Dot gets copies of its operands for itself, so that a back end may replace
  // them.
  NodeId Dot(NodeId left, NodeId right, DType dtype);
  // Any node that no other equals.
  NodeId Append(Node node);
  // Any node, or an equal one that is there already.
  NodeId Intern(Node node);
  void Store(int buffer, Index index, NodeId value, std::optional<Fn> combine = std::nullopt,
             NodeId guard = kNoNode);
  // The last three are as in IndexFault.
  void Fault(int buffer, NodeId guard, Dim code, const Index& index, Dim extent);

 private:
  Index Bounded(NodeId id, Range range);
  std::optional<Index> FoldAffine(Fn fn, std::span<const NodeId> operands) const;

  Kernel kernel_;
  absl::flat_hash_map<std::string, NodeId> interned_;
  absl::flat_hash_map<NodeId, Range> ranges_;
};

}  // namespace subjit::kernel

#endif  // SUBJIT_COMPILER_KERNEL_BUILDER_H_
