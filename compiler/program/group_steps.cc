#include "compiler/program/group_steps.h"

#include <utility>

namespace subjit {
namespace {

using Role = kernel::PlanBuffer::Role;

// Per step: the loop that repeats it, or null. Several steps may write one buffer, and if the last
// of them is repeated then so is the first. Hence the rounds.
std::vector<const kernel::PlanLoop*> FindLoops(const kernel::Plan& plan,
                                               const std::vector<UnplacedStep>& steps) {
  std::vector<const kernel::PlanLoop*> of_buffer;
  for (const kernel::PlanBuffer& buffer : plan.buffers) {
    of_buffer.push_back(buffer.role == Role::kSlice ? &plan.loops[buffer.slice.loop] : nullptr);
  }
  std::vector<const kernel::PlanLoop*> of_step(steps.size());
  for (bool goes_on = !plan.loops.empty(); std::exchange(goes_on, false);) {
    for (size_t i = 0; i < steps.size(); ++i) {
      if (of_step[i] != nullptr) continue;
      for (const UnplacedStep::Use& use : steps[i].uses) {
        if (of_buffer[use.buffer] != nullptr) of_step[i] = of_buffer[use.buffer];
      }
      if (of_step[i] == nullptr) continue;
      goes_on = true;
      for (const UnplacedStep::Use& use : steps[i].uses) {
        if (use.written && plan.buffers[use.buffer].role != Role::kStatus) {
          of_buffer[use.buffer] = of_step[i];
        }
      }
    }
  }
  return of_step;
}

}  // namespace

std::vector<StepGroup> GroupSteps(const kernel::Plan& plan, std::vector<UnplacedStep> steps) {
  const std::vector<const kernel::PlanLoop*> loops = FindLoops(plan, steps);
  std::vector<size_t> last_step(plan.loops.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    if (loops[i] != nullptr) last_step[loops[i] - plan.loops.data()] = i;
  }
  std::vector<StepGroup> groups;
  std::vector<UnplacedStep> repeated;
  for (size_t i = 0; i < steps.size(); ++i) {
    (loops[i] != nullptr ? repeated : groups.emplace_back().steps).push_back(std::move(steps[i]));
    if (loops[i] != nullptr && last_step[loops[i] - plan.loops.data()] == i) {
      groups.push_back({std::exchange(repeated, {}), loops[i]});
    }
  }
  return groups;
}

}  // namespace subjit
