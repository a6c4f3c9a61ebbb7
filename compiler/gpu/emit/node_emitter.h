// Writes a kernel's nodes as straight-line code, for the points that a thread takes at once.
//
// Those points are `unroll` vectors of `lanes` each. A node gets a variable for each point that it
// can tell apart, so one that is the same across a vector is computed once:
//
//   const f32 v0 = Unpack(b1[i0]);                                  depends on neither
//   const auto w1_0 = Load<2>(b0 + (64 * i0 + i1_0));               vector 0
//   const f32 v1_0a = Unpack(w1_0.lane[0]); ... v1_0b ...           its lanes
//
// The caller declares the positions: i<axis>, or i<axis>_<u> on an unrolled axis. They must be in
// range even for a vector that lies past the end, which the caller marks with a false live_<u>.
// Loads are then unconditional, and only effects are masked.

#ifndef SUBJIT_COMPILER_GPU_EMIT_NODE_EMITTER_H_
#define SUBJIT_COMPILER_GPU_EMIT_NODE_EMITTER_H_

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "compiler/gpu/emit/kernel_writer.h"

namespace subjit::gpu {

struct Points {
  kernel::AxisSet unrolled_axes = 0;
  int unroll = 1;
  int vector_axis = kNoAxis;
  int lanes = 1;
  int scan_team =
      0;  // Unless it is 0, so many neighbours share a Scan, whose axis has the vectors.
};

// The value that `fn` combines with any other to give that other.
std::string Identity(Fn fn, DType dtype);

// `value`, combined as `reduction` does over a team of `size` threads that are `stride` apart.
std::string AllReduce(const kernel::Node& reduction, int stride, int size, const std::string& value,
                      const char* exchange);

class NodeEmitter {
 public:
  NodeEmitter(KernelWriter& writer, const Points& points);

  // Writes those of `nodes` that are not yet in scope. Stores and Faults take effect only where
  // `condition` holds, unless it is empty. Reduces and Dots are left to the caller, who also
  // declares a Scan's running value as scan<id>.
  void Emit(std::span<const kernel::NodeId> nodes, const std::string& condition = "");

  // From now on, Stores and Faults to other buffers than `exempt` also need `condition`.
  void RestrictEffects(std::string condition, int exempt) {
    restriction_ = std::move(condition);
    exempt_ = exempt;
  }

  // Tells whether the variables of a node are in scope.
  void SetInScope(kernel::NodeId id, bool in_scope) { in_scope_[id] = in_scope; }

  // A node's variable at a point.
  std::string Value(kernel::NodeId id, int u, int lane) const;

  // The element that a Load or Store accesses at a point.
  std::string Place(kernel::NodeId id, int u, int lane) const;

  // How many lanes of a vector a node tells apart.
  int Lanes(kernel::NodeId id) const;

  // The statement that takes one point into a Reduce or a Dot.
  std::string Accumulate(kernel::NodeId id, int u, int lane) const;

 private:
  bool IsUnrolled(kernel::NodeId id) const;

  std::string Index(kernel::NodeId id, int u, int lane) const;
  std::string Apply(const kernel::Node& node, int u, int lane) const;
  std::string Condition(kernel::NodeId id, int u, int lane, const std::string& condition) const;

  void EmitTeamScan(kernel::NodeId id, int u);
  void EmitVectorLoad(kernel::NodeId id, int u);
  void EmitVectorStore(kernel::NodeId id, int u, const std::string& condition);
  void EmitFaults(std::span<const kernel::NodeId> faults, const std::string& condition);
  void EmitScalar(kernel::NodeId id, int u, int lane, const std::string& condition);
  void Define(kernel::NodeId id, int u, int lane, const std::string& value);

  KernelWriter& writer_;
  const kernel::Kernel& kernel_;
  Points points_;
  std::vector<bool> in_scope_;
  std::string restriction_;
  int exempt_ = -1;
};

}  // namespace subjit::gpu

#endif  // SUBJIT_COMPILER_GPU_EMIT_NODE_EMITTER_H_
