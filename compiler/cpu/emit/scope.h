// Emits a kernel's nodes at a place in a loop nest.
//
// A Scope knows the positions of the axes that are bound there, and the values emitted so far. A
// loop works on a copy. Each node is emitted as soon as its axes are bound, so nothing is left to
// hoist. A value is a vector if it differs between lanes, and a scalar otherwise.

#ifndef SUBJIT_COMPILER_CPU_EMIT_SCOPE_H_
#define SUBJIT_COMPILER_CPU_EMIT_SCOPE_H_

#include <span>
#include <utility>
#include <vector>

#include "compiler/cpu/emit/code.h"
#include "compiler/cpu/schedule/schedule.h"
#include "compiler/kernel/analysis.h"

namespace subjit::cpu {

class Scope {
 public:
  Scope(Code& code, const kernel::Kernel& kernel, const kernel::Analysis& analysis);

  void Bind(int axis, Int position);
  // Lane i is at position + i. If there is a `mask`, only its lanes touch memory.
  void BindLanes(int axis, Int position, int lanes, llvm::Value* mask);
  Int position(int axis) const { return positions_[axis]; }

  // Runs `body` over [begin, end) of `axis`, a vector at a time. `begin` is a multiple of `lanes`,
  // and so is `end` unless the axis ends there.
  void ForLanes(int axis, Int begin, Int end, int lanes,
                llvm::function_ref<void(Scope&)> body) const;
  // The mask of the first `count` of `lanes` lanes.
  llvm::Value* FirstLanes(Int count, int lanes) const;

  // Emits those of `nodes` that can be computed here and have no effect.
  void Evaluate(std::span<const kernel::NodeId> nodes);
  // Emits a Store or a Fault, whose inputs are evaluated.
  void Run(kernel::NodeId id, bool streaming = false);
  // Fetches the lines that lie `bytes` past those of a contiguous Load or Store.
  void Prefetch(kernel::NodeId access, Int bytes, Code::Cache cache) const;

  llvm::Value* operator[](kernel::NodeId id) const { return values_[id]; }
  void Define(kernel::NodeId id, llvm::Value* value) { values_[id] = value; }

  // `value` in every lane, if it is a scalar and there are lanes.
  llvm::Value* Spread(llvm::Value* value) const;
  llvm::Value* mask() const { return mask_; }

  // The part of `index` that the bound axes give, at lane 0.
  Int Offset(const kernel::Index& index) const;

 private:
  struct Access;

  llvm::Value* Emit(const kernel::Node& node);
  llvm::Value* EmitIndex(const kernel::Index& index) const;
  llvm::Value* EmitNarrowIndex(const kernel::Node& cast) const;
  std::pair<llvm::Value*, llvm::Value*> SplitGuard(kernel::NodeId guard) const;
  llvm::Value* Both(llvm::Value* a, llvm::Value* b) const;
  llvm::Value* LaneNumbers(llvm::Type* type, int lanes) const;
  llvm::Value* Address(const kernel::Node& node) const;
  Access Locate(const kernel::Node& node) const;
  llvm::Value* ReadSpaced(const Access& access) const;
  llvm::Value* Load(const kernel::Node& node, const Access& access) const;
  void Store(const kernel::Node& node, bool streaming) const;
  llvm::Value* SpaceOut(llvm::Value* value, llvm::Value* filler, int spacing) const;
  llvm::Value* ActiveLanes(const kernel::Node& node) const;

  Code* code_;
  const kernel::Kernel* kernel_;
  const kernel::Analysis* analysis_;
  std::vector<Int> positions_;
  kernel::AxisSet bound_ = 0;
  std::vector<int> nest_;  // The bound axes, outermost first.
  std::vector<llvm::Value*> values_;
  int lane_axis_ = kNoAxis;
  int lanes_ = 1;
  llvm::Value* mask_ = nullptr;
};

}  // namespace subjit::cpu

#endif  // SUBJIT_COMPILER_CPU_EMIT_SCOPE_H_
