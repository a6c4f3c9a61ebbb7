// The kernel IR, which both back ends share: a loop nest and one expression DAG over it.
//
// Views are gone: every access is a buffer and an index. A softmax over rows of 384 is
//
//   reduce i0<$0 | i1<384
//     %0 = load b0[384*i0 + i1]     %3 = Exp %2
//     %1 = reduce Max %0            %4 = reduce Add %3
//     %2 = Sub %0 %1                %5 = Div %3 %4
//     store b1[384*i0 + i1] %5
//
// Points of the outer axes are independent of each other. At each of them, Reduce, Scan and Dot
// nodes run over all the inner axes. The IR says nothing of loop order, vectors or threads: a back
// end's schedule does, and analysis.h finds the passes over the inner axes.
//
// A node of a 16-bit float type is held and computed in float32. Only Cast and Store round to it.
// Each Apply rounds by itself: only MulAdd and a Dot fuse a multiply with an add.

#ifndef SUBJIT_COMPILER_KERNEL_KERNEL_H_
#define SUBJIT_COMPILER_KERNEL_KERNEL_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "compiler/ir/dim.h"
#include "compiler/ir/elementwise.h"
#include "graph/dtype.h"
#include "support/encoding.h"

namespace subjit::kernel {

// An index into Kernel::nodes.
using NodeId = int32_t;
inline constexpr NodeId kNoNode = -1;

// offset + the sum of strides[a] * (position on axis a) + the sum of scale * (an int64 node).
struct Index {
  struct Term {
    NodeId node = kNoNode;
    Dim scale;
    bool operator==(const Term& other) const {
      return node == other.node && Same(scale, other.scale);
    }
    SUBJIT_FIELDS(node, scale)
  };
  Dim offset;
  Dims strides;  // One per axis of the kernel, in a node that has an index.
  std::vector<Term> terms;

  // In every call.
  bool operator==(const Index& other) const {
    return Same(offset, other.offset) && Same(strides, other.strides) && terms == other.terms;
  }
  SUBJIT_FIELDS(offset, strides, terms)
};

enum class Op : uint8_t {
  kConstant,  // The low `bits`, as ComputeType(dtype).
  kIndex,     // `index`, as an int64.
  kLoad,      // buffer[index]. Where `guard` is false it reads nothing and gives zero.
  kApply,     // fn(operands).
  kReduce,    // operands[0], combined by `fn` over the inner axes in any order.
  kScan,      // operands[0], combined by `fn` over the inner points up to this one.
  // Of the values that operands[0] takes along the inner axis, the one of this rank. They are
  // unsigned and distinct. Unless `bits` is 0, each run of so many is sorted by itself.
  kSort,
  kMerge,  // The same for each two runs of `bits` values, which are sorted already.
  // The sum over the inner axes of operands[0] * operands[1]. A back end's pass may make those
  // bytes. A CPU's may add scales (gemm.h), and a GPU's set `bits` (gpu/schedule/packed.h).
  kDot,
  kStore,   // buffer[index] = operands[0], or fn(buffer[index], operands[0]), where `guard` holds.
  kFault,   // Where `guard` holds, reports the IndexFault of `bits` and operands in `buffer`.
  kAttend,  // The sums of an ir::Attention, of its operands and its bias. `bits` has its weights.
  kRowState,  // Of that node in operands[0]: the maximum if `fn` is Max, and the total if Add.
};

struct Node {
  Op op = Op::kConstant;
  DType dtype = DType::kFloat32;
  std::optional<Fn> fn;
  absl::InlinedVector<NodeId, 4> operands;
  NodeId guard = kNoNode;  // A bool node; none means true.
  int buffer = -1;
  Index index;  // In elements.
  Dim bits;

  SUBJIT_FIELDS(op, dtype, fn, operands, guard, buffer, index, bits)
};

enum class Kind : uint8_t {
  // No inner axes.
  kMap,
  // Reduce and Dot nodes, and what feeds and consumes them. Inner points may run in parallel.
  kReduce,
  // A Scan, or a Store whose points may collide. Inner points run as if one by one, in row-major
  // order.
  kSerial,
  // Rows | keys: one Sort or Merge of what it loads, and a Store. As fusion makes it, the low half
  // of
  // each key is its position.
  kSort,
  // One Dot and its epilogue, which depends on no inner axis. Each operand is a Load, or a
  // prologue: elementwise nodes over Loads, which may have guards. None of those has terms.
  // A GPU's pass may add a second Dot with the same left operand.
  kContraction,
  // One Attend, and the Dots that its scores are computed from (attention.h).
  kAttention,
  // No axes and no nodes: it only lists the buffers of a routine.
  kRoutine,
};

struct Buffer {
  DType dtype = DType::kFloat32;
  bool written = false;  // No written buffer overlaps another buffer of the kernel.
  bool aligned = true;   // To kVectorAlignment.
  SUBJIT_FIELDS(dtype, written, aligned)
};

struct Kernel {
  Kind kind = Kind::kMap;

  // The outer axes, then the inner ones, each roughly from the largest stride to the smallest.
  // Either group may be empty, and so have one point. Every extent is at least 1.
  Dims extents;
  int outer_rank = 0;

  std::vector<Buffer> buffers;  // At most kMaxBuffers.
  std::vector<Node> nodes;      // Operands, guards and terms come before their users.

  int rank() const { return static_cast<int>(extents.size()); }
  const Node& operator[](NodeId id) const { return nodes[id]; }
  NodeId size() const { return static_cast<NodeId>(nodes.size()); }

  SUBJIT_FIELDS(kind, extents, outer_rank, buffers, nodes)
};

inline constexpr int kMaxBuffers = 64;

const char* Name(Kind kind);
std::string ToString(const Kernel& kernel);
// With the other kernels that run in the same launch.
std::string ToString(const Kernel& kernel, std::span<const Kernel> parts);

}  // namespace subjit::kernel

#endif  // SUBJIT_COMPILER_KERNEL_KERNEL_H_
