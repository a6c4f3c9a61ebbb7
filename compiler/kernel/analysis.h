// What both back ends need to know to put a kernel's nodes into loops.
//
// At one outer point, a kernel runs as
//
//   for each stage s:
//     once:                  stages[s].once
//     over the inner axes:   stages[s].loop
//
// where running a node first evaluates whatever it needs. The Reduce and Dot nodes of a stage's
// loop are complete after it.

#ifndef SUBJIT_COMPILER_KERNEL_ANALYSIS_H_
#define SUBJIT_COMPILER_KERNEL_ANALYSIS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "compiler/kernel/kernel.h"

namespace subjit::kernel {

// Bit a stands for axis a.
using AxisSet = uint64_t;
constexpr AxisSet AxisBit(int axis) { return AxisSet{1} << axis; }

// A node's operands, guard and index terms.
absl::InlinedVector<NodeId, 4> Inputs(const Node& node);

// Whether it is a Reduce, a Dot or a part of an Attend.
bool Accumulates(const Node& node);

// Whether it is a Sort or a Merge, and the one such node of a sort kernel.
bool Sorts(const Node& node);
NodeId FindSort(const Kernel& kernel);

// Whether it has a Scan whose terms may be grouped in any way. In a product of floats they may not:
// a group could overflow after a zero.
bool ScansInParallel(const Kernel& kernel);

// `id` and all the nodes that it is computed from, in order.
std::vector<NodeId> Expression(const Kernel& kernel, NodeId id);

// The axes that any index in that expression moves along.
AxisSet AxesOf(const Kernel& kernel, NodeId id);

struct Stage {
  std::vector<NodeId> once;  // Stores and Faults that depend on no inner axis.
  std::vector<NodeId> loop;  // Reduces, Dots, and the other Stores and Faults. It may be empty.
};

// Refers to the kernel, which must outlive it and stay unchanged.
class Analysis {
 public:
  explicit Analysis(const Kernel& kernel);

  // The axes along which a node's value or effect changes.
  AxisSet axes(NodeId id) const { return axes_[id]; }
  bool DependsOn(NodeId id, int axis) const { return (axes_[id] & AxisBit(axis)) != 0; }
  bool DependsOnInner(NodeId id) const { return (axes_[id] & inner_) != 0; }
  AxisSet inner_axes() const { return inner_; }

  // How far `index` moves per step along `axis`, or nothing if that depends on data.
  std::optional<Dim> Stride(const Index& index, int axis) const;

  const std::vector<Stage>& stages() const { return stages_; }

  // All that running `sinks` evaluates, themselves included, in order. A Reduce or Dot that is not
  // one of `sinks` is complete already, so it is listed without its inputs, as are `known` nodes.
  std::vector<NodeId> Needs(std::span<const NodeId> sinks,
                            std::span<const NodeId> known = {}) const;

 private:
  const Kernel& kernel_;
  AxisSet inner_ = 0;
  std::vector<AxisSet> axes_;
  std::vector<Stage> stages_;
};

}  // namespace subjit::kernel

#endif  // SUBJIT_COMPILER_KERNEL_ANALYSIS_H_
