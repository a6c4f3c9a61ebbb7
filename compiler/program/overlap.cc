#include "compiler/program/overlap.h"

#include <algorithm>
#include <deque>
#include <utility>

namespace subjit {
namespace {

// Each holds two buffers, and an engine's request.
constexpr size_t kMostInFlight = 8;

Collective* CollectiveOf(StepGroup& group) {
  return std::get_if<Collective>(std::get_if<Routine>(&group.steps.front().step.action));
}

bool Touches(const kernel::Plan& plan, const StepGroup& group, const UnplacedStep& collective) {
  const auto meets = [&](const UnplacedStep::Use& use) {
    return std::ranges::any_of(collective.uses, [&](const UnplacedStep::Use& held) {
      return plan.WholeOf(use.buffer) == plan.WholeOf(held.buffer) && (use.written || held.written);
    });
  };
  return std::ranges::any_of(
      group.steps, [&](const UnplacedStep& step) { return std::ranges::any_of(step.uses, meets); });
}

// An output may take the memory of an argument once its last reader has started.
bool ReadsArgument(const kernel::Plan& plan, const UnplacedStep& step) {
  const kernel::PlanBuffer& sent = plan.buffers[step.uses.front().buffer];
  return sent.role == kernel::PlanBuffer::Role::kArgument && !sent.is_constant;
}

}  // namespace

std::vector<StepGroup> OverlapCollectives(const kernel::Plan& plan, std::vector<StepGroup> groups) {
  std::vector<StepGroup> result;
  std::deque<size_t> in_flight;  // Positions in `result`.
  const auto wait_for_oldest = [&] {
    StepGroup& start = result[in_flight.front()];
    in_flight.pop_front();
    if (&start == &result.back()) return;
    Collective& collective = *CollectiveOf(start);
    collective.overlaps = true;
    const UnplacedStep& step = start.steps.front();
    UnplacedStep wait = {{Routine(CollectiveWait{collective.kind}), {}, step.step.sources},
                         step.uses};
    result.push_back({{std::move(wait)}});
  };
  for (StepGroup& group : groups) {
    const auto is_touched = [&](size_t at) {
      return Touches(plan, group, result[at].steps.front());
    };
    while (std::ranges::any_of(in_flight, is_touched)) wait_for_oldest();
    const bool overlaps =
        CollectiveOf(group) != nullptr && !ReadsArgument(plan, group.steps.front());
    if (overlaps && in_flight.size() == kMostInFlight) wait_for_oldest();
    if (overlaps) in_flight.push_back(result.size());
    result.push_back(std::move(group));
  }
  while (!in_flight.empty()) wait_for_oldest();
  return result;
}

}  // namespace subjit
