#include "compiler/backend/expand_loops.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/kernel/builder.h"
#include "support/status.h"

namespace subjit {
namespace {

using kernel::BufferId;
using kernel::Dispatch;
using kernel::Plan;
using kernel::PlanBuffer;
using kernel::Slicing;
using Role = PlanBuffer::Role;

bool IsLoop(const Dispatch& dispatch) { return dispatch.callee && dispatch.callee->loop; }

class LoopExpander {
 public:
  // `users` counts the dispatches that have each buffer.
  LoopExpander(const Dispatch& call, const std::vector<int>& users, Plan& plan)
      : call_(call),
        loop_(*call.callee->loop),
        types_(call.callee->results),
        plan_(plan),
        position_(static_cast<int>(plan.loops.size())),
        body_(loop_.body) {
    plan.loops.push_back({loop_.count, plan.AddBuffer({.bytes = sizeof(int32_t)})});
    for (ir::Instruction& instruction : body_.instructions) {
      auto* parameter = std::get_if<ir::Parameter>(&instruction.primitive);
      if (parameter == nullptr || parameter->index < loop_.states + loop_.sequences) continue;
      parameter->is_constant = plan.buffers[call.buffers[parameter->index]].is_constant;
    }
    body_.outputs.clear();
    for (int i = 0; i < types_.size(); ++i) {
      const BufferId result = ResultBuffer(i);
      is_read_.push_back(users[result] > 1 || plan.buffers[result].role == Role::kOutput);
      if (i >= loop_.states && !is_read_[i]) continue;
      body_.outputs.push_back(loop_.body.outputs[i]);
      kept_results_.push_back(i);
    }
  }

  // A library's call would have to be made by the host in each iteration.
  absl::Status Run(const Unit& outer, PassFunction fuse, PassFunction refine) && {
    const Signature none;
    Unit unit = {outer.target, none, outer.options, nullptr, std::move(body_)};
    unit.options.libraries = Libraries::kNone;
    SUBJIT_RETURN_IF_ERROR(fuse(unit));
    MarkUnalignedRows(unit.plan);
    SUBJIT_RETURN_IF_ERROR(refine(unit));

    for (int i = 0; i < loop_.states; ++i) {
      pairs_.push_back(plan_.AddBuffer({.bytes = 2 * StateStride(i)}));
      CopyState(i, call_.buffers[i], 0, pairs_[i]);
    }
    std::vector<BufferId> outer_ids;
    for (const PlanBuffer& buffer : unit.plan.buffers) outer_ids.push_back(Adopt(buffer));
    for (Dispatch& dispatch : unit.plan.dispatches) {
      for (BufferId& id : dispatch.buffers) id = outer_ids[id];
      plan_.dispatches.push_back(std::move(dispatch));
    }
    const Dim parity = loop_.count - 2 * FloorDiv(loop_.count, 2);
    for (int i = 0; i < loop_.states; ++i) {
      if (!is_read_[i]) continue;
      const Dim offset = parity * FloorDiv(StateStride(i), SizeOf(types_[i].dtype));
      CopyState(i, pairs_[i], offset, ResultBuffer(i));
    }
    return absl::OkStatus();
  }

 private:
  BufferId ResultBuffer(int i) const {
    return call_.buffers[call_.buffers.size() - types_.size() + i];
  }

  Dim StateStride(int i) const {
    const Dim bytes = types_[i].size() * SizeOf(types_[i].dtype);
    return CeilDiv(bytes, kBufferAlignment) * kBufferAlignment;
  }

  bool IsRow(const PlanBuffer& inner) const {
    if (inner.role != Role::kArgument && inner.role != Role::kOutput) return false;
    return inner.position >= loop_.states &&
           (inner.role == Role::kOutput || inner.position < loop_.states + loop_.sequences);
  }

  void MarkUnalignedRows(Plan& body) const {
    for (Dispatch& dispatch : body.dispatches) {
      for (size_t slot = 0; slot < dispatch.buffers.size(); ++slot) {
        const PlanBuffer& buffer = body.buffers[dispatch.buffers[slot]];
        if (IsRow(buffer) && !buffer.bytes.IsMultipleOf(kVectorAlignment)) {
          dispatch.kernel.buffers[slot].aligned = false;
        }
      }
    }
  }

  // The buffer of the outer plan that stands for one of the body's.
  BufferId Adopt(const PlanBuffer& inner) {
    const auto slice = [&](BufferId whole, Slicing slicing, Dim stride) {
      return plan_.AddBuffer({.role = Role::kSlice,
                              .bytes = inner.bytes,
                              .slice = {whole, position_, slicing, stride}});
    };
    const int i = inner.position;
    const bool is_output = inner.role == Role::kOutput;
    if (IsRow(inner)) {
      return slice(is_output ? ResultBuffer(kept_results_[i]) : call_.buffers[i], Slicing::kRow,
                   inner.bytes);
    }
    if (is_output) return slice(pairs_[i], Slicing::kNextState, StateStride(i));
    if (inner.role != Role::kArgument) return plan_.AddBuffer(inner);
    return i < loop_.states ? slice(pairs_[i], Slicing::kState, StateStride(i)) : call_.buffers[i];
  }

  void CopyState(int i, BufferId from, Dim offset, BufferId to) {
    const DType dtype = types_[i].dtype;
    kernel::Builder builder(kernel::Kind::kMap, {types_[i].size()}, 1);
    const kernel::NodeId value =
        builder.Load(builder.AddBuffer({.dtype = dtype}), builder.Axis(0) + offset);
    builder.Store(builder.AddBuffer({.dtype = dtype, .written = true}), builder.Axis(0), value);
    plan_.dispatches.push_back({std::move(builder).Finish(), {from, to}, call_.sources});
  }

  const Dispatch& call_;
  const ir::Loop& loop_;
  const std::vector<ir::Type>& types_;
  Plan& plan_;
  const int position_;
  ir::Function body_;
  std::vector<bool> is_read_;      // Per result.
  std::vector<int> kept_results_;  // Per output of `body_`.
  std::vector<BufferId> pairs_;    // Per state: two of it, which take turns.
};

}  // namespace

absl::Status ExpandLoops(Unit& unit, PassFunction fuse, PassFunction refine) {
  Plan& plan = unit.plan;
  if (std::ranges::none_of(plan.dispatches, IsLoop)) return absl::OkStatus();
  std::vector<int> users(plan.buffers.size());
  for (const Dispatch& dispatch : plan.dispatches) {
    for (const BufferId id : dispatch.buffers) ++users[id];
  }
  for (Dispatch& dispatch : std::exchange(plan.dispatches, {})) {
    if (IsLoop(dispatch)) {
      SUBJIT_RETURN_IF_ERROR(LoopExpander(dispatch, users, plan).Run(unit, fuse, refine));
    } else {
      plan.dispatches.push_back(std::move(dispatch));
    }
  }
  return absl::OkStatus();
}

}  // namespace subjit
