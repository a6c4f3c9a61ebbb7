#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "compiler/gpu/passes/join.h"
#include "compiler/gpu/passes/passes.h"
#include "compiler/gpu/schedule/contraction.h"
#include "compiler/gpu/schedule/gemv.h"
#include "compiler/gpu/schedule/schedulers.h"

namespace subjit::gpu {
namespace {

using kernel::Dispatch;

constexpr int kMostSiblings = 4;

bool CanJoin(std::span<const Dispatch> group, const Dispatch& next, const kernel::Plan& plan) {
  size_t buffers = next.buffers.size();
  for (const Dispatch& member : group) {
    buffers += member.buffers.size();
    if (!AreIndependent(member, next, plan)) return false;
  }
  return group.size() < kMostSiblings && buffers <= kernel::kMaxBuffers &&
         HaveOneLoop(group[0], next);
}

}  // namespace

void FuseSiblings(const Target& target, kernel::Plan& plan) {
  HoistConstants(plan);
  std::vector<Dispatch> group;
  for (Dispatch& next : std::exchange(plan.dispatches, {})) {
    const bool may_join = next.joint == kernel::Joint::kNone && IsTiled(next.kernel) &&
                          SuitsMatrixUnits(target, next.kernel) && Dots(next.kernel).size() == 1 &&
                          !IsGemv(target, next.kernel) && !RunsOnce(next, plan);
    // A map, such as the cast of the next weight, may go first.
    const auto is_independent = [&](const Dispatch& member) {
      return AreIndependent(member, next, plan);
    };
    const bool overtakes =
        next.kernel.kind == kernel::Kind::kMap && std::ranges::all_of(group, is_independent);
    if (!group.empty() && !overtakes && !(may_join && CanJoin(group, next, plan))) {
      plan.dispatches.push_back(Join(group, kernel::Joint::kSiblings));
      group.clear();
    }
    (may_join ? group : plan.dispatches).push_back(std::move(next));
  }
  if (!group.empty()) plan.dispatches.push_back(Join(group, kernel::Joint::kSiblings));
}

}  // namespace subjit::gpu
