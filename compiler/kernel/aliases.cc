#include "compiler/kernel/aliases.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/kernel/analysis.h"

namespace subjit::kernel {
namespace {

using Role = PlanBuffer::Role;

class InPlaceUpdater {
 public:
  explicit InPlaceUpdater(Plan& plan)
      : plan_(plan),
        users_(plan.buffers.size()),
        writers_(plan.buffers.size()),
        is_dropped_(plan.dispatches.size()) {
    for (int i = 0; i < plan.dispatches.size(); ++i) {
      const Dispatch& dispatch = plan.dispatches[i];
      for (int slot = 0; slot < dispatch.buffers.size(); ++slot) {
        users_[dispatch.buffers[slot]].push_back(i);
        if (dispatch.kernel.buffers[slot].written) ++writers_[dispatch.buffers[slot]];
      }
    }
  }

  void Run(absl::FunctionRef<bool(int)> is_dense) && {
    // First, so that a chain of scatters ends in its output.
    ForEachPair([&](int at, BufferId from, BufferId to) {
      if (!IsTemporary(from) || !StartsUpdates(at, to)) return;
      Drop(at, to);
      Merge(from, to);
    });
    ForEachPair([&](int at, BufferId from, BufferId to) {
      const PlanBuffer& source = plan_.buffers[from];
      const PlanBuffer& target = plan_.buffers[to];
      if (source.role != Role::kArgument || target.role != Role::kOutput ||
          !is_dense(source.position))
        return;
      const bool is_copy = StartsUpdates(at, to) && users_[to].front() == at;
      if (is_copy) Drop(at, to);
      if (is_copy || writers_[to] == 1)
        plan_.aliases.push_back({target.position, source.position, is_copy});
    });
    ForEachPair([&](int at, BufferId from, BufferId to) {
      if (IsTemporary(from) && IsTemporary(to) && users_[to].front() == at) Merge(from, to);
    });
    for (int i = 0; Dispatch & dispatch : std::exchange(plan_.dispatches, {})) {
      if (!is_dropped_[i++]) plan_.dispatches.push_back(std::move(dispatch));
    }
  }

 private:
  // One that kernels alone touch, in every run.
  bool IsTemporary(BufferId id) const {
    const auto is_kernel = [&](int user) {
      return plan_.dispatches[user].kernel.kind != Kind::kRoutine;
    };
    const PlanBuffer& buffer = plan_.buffers[id];
    return buffer.role == Role::kTemporary && !buffer.is_constant &&
           std::ranges::all_of(users_[id], is_kernel);
  }

  // Whether the map at `at` only copies, and others then write into `to`.
  bool StartsUpdates(int at, BufferId to) const {
    return plan_.dispatches[at].kernel.size() == 2 && writers_[to] > 1;
  }

  // Whether `store` alone needs `load`, and no pass over the inner axes does. Running statistics
  // are updated so.
  static bool FeedsOnly(const Kernel& kernel, const Node& load, const Node& store) {
    const auto id = static_cast<NodeId>(&load - kernel.nodes.data());
    for (NodeId sink = 0; sink < kernel.size(); ++sink) {
      const Node& node = kernel[sink];
      if ((Accumulates(node) || node.op == Op::kStore || node.op == Op::kFault) &&
          (std::ranges::count(Expression(kernel, sink), id) > 0) != (&node == &store)) {
        return false;
      }
    }
    return !Analysis(kernel).DependsOnInner(static_cast<NodeId>(&store - kernel.nodes.data()));
  }

  // Calls visit(position, from, to) where a map, or what follows a reduction, fills all of `to`,
  // and `from` is as large, is read at the same index, and is not used again.
  template <typename Visit>
  void ForEachPair(const Visit& visit) {
    for (int at = 0; at < plan_.dispatches.size(); ++at) {
      const Dispatch& map = plan_.dispatches[at];
      const bool is_map = map.kernel.kind == Kind::kMap;
      // Schedules compute some points of several outer axes twice.
      const bool is_reduction = map.kernel.kind == Kind::kReduce && map.kernel.outer_rank == 1;
      if ((!is_map && !is_reduction) || map.joint != Joint::kNone) continue;
      for (const Node& store : map.kernel.nodes) {
        if (store.op != Op::kStore || !Covers(map, store)) continue;
        for (const Node& load : map.kernel.nodes) {
          if (load.op != Op::kLoad || is_dropped_[at] || load.index != store.index ||
              !Covers(map, load) || (!is_map && !FeedsOnly(map.kernel, load, store)))
            continue;
          const BufferId from = map.buffers[load.buffer];
          if (SizeOf(load.dtype) == SizeOf(store.dtype) && !plan_.buffers[from].is_constant &&
              users_[from].back() == at) {
            visit(at, from, map.buffers[store.buffer]);
          }
        }
      }
    }
  }

  // Whether it is the map's only access to its buffer, and has a point for each element.
  bool Covers(const Dispatch& map, const Node& access) const {
    const BufferId id = map.buffers[access.buffer];
    const auto meets = [&](const Node& node) {
      return node.buffer >= 0 && map.buffers[node.buffer] == id;
    };
    return access.guard == kNoNode && !access.fn && access.index.terms.empty() &&
           std::ranges::count_if(map.kernel.nodes, meets) == 1 &&
           Same(Product(std::span(map.kernel.extents).first(map.kernel.outer_rank)) *
                    SizeOf(access.dtype),
                plan_.buffers[id].bytes);
  }

  void Drop(int at, BufferId written) {
    is_dropped_[at] = true;
    --writers_[written];
  }

  void Merge(BufferId from, BufferId to) {
    for (const int user : users_[from])
      std::ranges::replace(plan_.dispatches[user].buffers, from, to);
    users_[to].insert(users_[to].begin(), users_[from].begin(), users_[from].end());
    writers_[to] += writers_[from];
  }

  Plan& plan_;
  std::vector<std::vector<int>> users_;  // Per buffer, its dispatches in order.
  std::vector<int> writers_;             // Per buffer, how many of those write it.
  std::vector<bool> is_dropped_;
};

}  // namespace

void UpdateInPlace(Plan& plan, absl::FunctionRef<bool(int)> is_dense) {
  InPlaceUpdater(plan).Run(is_dense);
}

}  // namespace subjit::kernel
