// Greedy, in topological order: a root joins a kernel whose result it reads, or else one that reads
// the same large tensor. Tracing the joint kernel is the test of whether it may.

#include "compiler/fusion/groups.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/fusion/roots.h"
#include "compiler/fusion/sorts.h"
#include "compiler/fusion/trace.h"
#include "compiler/fusion/trace_attention.h"
#include "compiler/fusion/trace_memo.h"
#include "support/status.h"

namespace subjit::fusion {
namespace {

constexpr int kMaxMembers = 24;
constexpr int kMaxNodes = 320;
constexpr int kMaxBuffers = 40;
constexpr int kNoGroup = -1;

bool IsSmall(const kernel::Dispatch& dispatch) {
  return dispatch.kernel.size() <= kMaxNodes && dispatch.buffers.size() <= kMaxBuffers;
}

struct Group {
  std::vector<ir::Id> members;
  std::vector<kernel::Dispatch> dispatches;
  int time = 0;          // Groups run in this order.
  bool open = false;     // It is one kernel, which may take more members.
  bool is_read = false;  // By another group.
};

class Grouper {
 public:
  Grouper(const ir::Function& function, std::vector<bool> is_root,
          const std::vector<bool>& is_constant, const RoutineResults& routines,
          std::vector<Declined>* declined)
      : function_(function),
        is_root_(std::move(is_root)),
        is_constant_(is_constant),
        routines_(routines),
        declined_(declined),
        traces_(function, is_root_),
        writer_(function.size(), kNoGroup),
        last_reader_(function.size(), kNoGroup) {}

  absl::StatusOr<std::vector<kernel::Dispatch>> Run() && {
    for (ir::Id id = 0; id < function_.size(); ++id) {
      if (is_root_[id]) SUBJIT_RETURN_IF_ERROR(Place(id));
    }
    std::ranges::sort(groups_, {}, &Group::time);
    std::vector<kernel::Dispatch> dispatches;
    for (Group& group : groups_)
      std::ranges::move(group.dispatches, std::back_inserter(dispatches));
    return dispatches;
  }

 private:
  absl::Status Place(ir::Id id) {
    const ir::Instruction& instruction = function_[id];
    if (instruction.Is<ir::Result>()) return absl::OkStatus();
    if (instruction.Is<ir::Call>()) {
      Start(id, DispatchRoutine(function_, id, routines_.at(id)), /*open=*/false);
      for (ir::Id result : routines_.at(id)) writer_[result] = writer_[id];
      return absl::OkStatus();
    }
    if (instruction.Is<ir::Attention>()) return PlaceAttention(id);
    if (instruction.Is<ir::Sort>()) {
      Start(id, {DispatchSort(function_, id)}, /*open=*/false);
      return absl::OkStatus();
    }
    if (instruction.Is<ir::Scatter>() || (instruction.Is<ir::Concat>() && !FitsOneKernel(id))) {
      Start(id, TraceInParts(function_, is_root_, id), /*open=*/false);
      return absl::OkStatus();
    }
    std::optional<kernel::Dispatch> alone = traces_.Trace({&id, 1}).dispatch;
    // A Dot that cannot read an operand in place gets a copy of it.
    for (int i = 0; !alone && instruction.Is<ir::Dot>() && i < 2; ++i) {
      const ir::Id operand = instruction.operands[i];
      if (is_root_[operand] || function_[operand].operands.empty()) continue;
      Copy(operand);
      alone = traces_.Trace({&id, 1}).dispatch;
    }
    if (!alone) return Internal("no kernel computes instruction ", id);

    const bool open = !is_constant_[id] && !instruction.Is<ir::Scan>();
    if (open && !instruction.Is<ir::Dot>() && !instruction.Is<ir::Concat>()) {
      for (int group : Candidates(*alone)) {
        const char* const obstacle = TryJoin(group, id);
        if (obstacle == nullptr) return absl::OkStatus();
        if (declined_ != nullptr) declined_->push_back({id, groups_[group].members[0], obstacle});
      }
    }
    Start(id, {*std::move(alone)}, open);
    return absl::OkStatus();
  }

  void Copy(ir::Id id) {
    is_root_[id] = true;
    Start(id, {*traces_.Trace({&id, 1}).dispatch}, /*open=*/false);
  }

  absl::Status PlaceAttention(ir::Id id) {
    const std::vector<ir::Id>& results = routines_.at(id);
    TracedAttention traced = TraceAttention(function_, is_root_, id, results);
    if (!traced.scattered.empty()) {
      for (const ir::Id operand : traced.scattered) {
        if (!is_root_[operand]) Copy(operand);
      }
      traced = TraceAttention(function_, is_root_, id, results);
    }
    if (!traced.scattered.empty()) return Internal("no kernel computes instruction ", id);
    Start(id, {std::move(traced.dispatch)}, /*open=*/false);
    for (const ir::Id result : results) writer_[result] = writer_[id];
    return absl::OkStatus();
  }

  bool FitsOneKernel(ir::Id id) {
    const ir::Instruction& concat = function_[id];
    return concat.operands.size() <= kMaxInlinedPieces && CommonPieceLength(function_, concat) &&
           IsSmall(*traces_.Trace({&id, 1}).dispatch);
  }

  // The open groups that share memory traffic with `dispatch`: its producers first, the latest
  // first.
  std::vector<int> Candidates(const kernel::Dispatch& dispatch) const {
    std::vector<int> groups;
    auto add = [&](int group) {
      if (group == kNoGroup || !groups_[group].open || std::ranges::count(groups, group) > 0)
        return;
      groups.push_back(group);
    };
    const std::vector<ir::Id> inputs = InputsOf(dispatch);
    for (ir::Id input : inputs) add(writer_[input]);
    std::ranges::sort(groups, std::greater(), [&](int group) { return groups_[group].time; });
    for (ir::Id input : inputs) {
      const int reader = last_reader_[input];
      if (reader != kNoGroup &&
          function_[input].type.size().typical() >= Product(dispatch.kernel.extents).typical() &&
          groups_[reader].dispatches[0].kernel.kind != kernel::Kind::kContraction) {
        add(reader);
      }
    }
    return groups;
  }

  static std::vector<ir::Id> InputsOf(const kernel::Dispatch& dispatch) {
    std::vector<ir::Id> inputs;
    for (int i = 0; i < dispatch.buffers.size(); ++i) {
      if (!dispatch.kernel.buffers[i].written) inputs.push_back(dispatch.buffers[i]);
    }
    return inputs;
  }

  // Returns why it cannot, or null.
  const char* TryJoin(int index, ir::Id id) {
    constexpr const char* kTooLarge = "the kernel would be too large";
    Group& group = groups_[index];
    if (group.members.size() >= kMaxMembers) return kTooLarge;
    std::vector<ir::Id> members = group.members;
    members.push_back(id);
    Traced traced = traces_.Trace(members);
    std::optional<kernel::Dispatch>& dispatch = traced.dispatch;
    if (!dispatch) return traced.obstacle;
    if (!IsSmall(*dispatch)) return kTooLarge;

    // Constants run before everything else. For a later input the group has to wait, which it can
    // do only while nothing waits for it.
    const bool must_wait = std::ranges::any_of(InputsOf(*dispatch), [&](ir::Id input) {
      return writer_[input] != kNoGroup && groups_[writer_[input]].time > group.time;
    });
    if (must_wait && group.is_read) return "it needs a value that is computed after the kernel";
    if (must_wait) group.time = ++clock_;
    group.members = std::move(members);
    group.dispatches[0] = *std::move(dispatch);
    Record(index, id);
    return nullptr;
  }

  void Start(ir::Id id, std::vector<kernel::Dispatch> dispatches, bool open) {
    const int time = is_constant_[id] ? ++constant_clock_ : ++clock_;
    groups_.push_back(
        {.members = {id}, .dispatches = std::move(dispatches), .time = time, .open = open});
    Record(static_cast<int>(groups_.size()) - 1, id);
  }

  void Record(int index, ir::Id member) {
    writer_[member] = index;
    for (const kernel::Dispatch& dispatch : groups_[index].dispatches) {
      for (ir::Id input : InputsOf(dispatch)) {
        last_reader_[input] = index;
        if (writer_[input] != kNoGroup) groups_[writer_[input]].is_read = true;
      }
    }
  }

  const ir::Function& function_;
  std::vector<bool> is_root_;
  const std::vector<bool>& is_constant_;
  const RoutineResults& routines_;
  std::vector<Declined>* declined_;
  TraceMemo traces_;
  std::vector<Group> groups_;
  std::vector<int> writer_;       // Per instruction, a group.
  std::vector<int> last_reader_;  // Likewise.
  int constant_clock_ = -function_.size() - 1;
  int clock_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<kernel::Dispatch>> GroupRoots(const ir::Function& function,
                                                         std::vector<bool> is_root,
                                                         const std::vector<bool>& is_constant,
                                                         const RoutineResults& routines,
                                                         std::vector<Declined>* declined) {
  return Grouper(function, std::move(is_root), is_constant, routines, declined).Run();
}

}  // namespace subjit::fusion
