#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "compiler/gpu/passes/join.h"
#include "compiler/gpu/passes/passes.h"
#include "compiler/gpu/schedule/contraction.h"
#include "compiler/gpu/schedule/schedulers.h"

namespace subjit::gpu {
namespace {

using kernel::Dispatch;
using kernel::Kind;

std::optional<Dispatch> Interleave(const Target& target, int64_t large_bytes,
                                   const kernel::Plan& plan, const Dispatch& rows,
                                   const Dispatch& columns) {
  const auto is_large_and_shared = [&](kernel::BufferId id) {
    const kernel::PlanBuffer& buffer = plan.buffers[id];
    return buffer.bytes.typical() >= large_bytes && !buffer.is_constant &&
           std::ranges::count(columns.buffers, id) > 0;
  };
  kernel::Choices best;
  if (rows.joint != kernel::Joint::kNone || columns.joint != kernel::Joint::kNone ||
      (rows.kernel.kind != Kind::kReduce && rows.kernel.kind != Kind::kContraction) ||
      columns.kernel.kind != Kind::kReduce ||
      std::ranges::none_of(rows.buffers, is_large_and_shared) || IsTiled(rows.kernel) ||
      !AreIndependent(rows, columns, plan) ||
      rows.buffers.size() + columns.buffers.size() > kernel::kMaxBuffers ||
      !ScheduleInterleaved(target, rows.kernel, columns.kernel, best)) {
    return std::nullopt;
  }
  Dispatch first = rows;
  Dispatch second = columns;
  ShareBuffers(std::array{&first, &second});
  first.joint = kernel::Joint::kInterleaved;
  first.parts = {std::move(second.kernel)};
  return first;
}

}  // namespace

void InterleaveReductions(const Target& target, int64_t large_bytes, kernel::Plan& plan) {
  for (Dispatch& next : std::exchange(plan.dispatches, {})) {
    std::optional<Dispatch> both;
    // The kernel that adds up the columns' chunks may stand between the two.
    auto partner = plan.dispatches.rbegin();
    for (int back = 0; back < 2 && partner != plan.dispatches.rend(); ++back, ++partner) {
      both = Interleave(target, large_bytes, plan, *partner, next);
      if (!both) both = Interleave(target, large_bytes, plan, next, *partner);
      if (both || partner->callee != nullptr || !AreIndependent(*partner, next, plan)) break;
    }
    if (both) {
      *partner = *std::move(both);
    } else {
      plan.dispatches.push_back(std::move(next));
    }
  }
}

}  // namespace subjit::gpu
