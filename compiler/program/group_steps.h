// Finds the steps that each loop of a plan repeats.

#ifndef SUBJIT_COMPILER_PROGRAM_GROUP_STEPS_H_
#define SUBJIT_COMPILER_PROGRAM_GROUP_STEPS_H_

#include <vector>

#include "compiler/kernel/plan.h"
#include "compiler/program/assemble.h"

namespace subjit {

// The steps of one loop, or else a single step.
struct StepGroup {
  std::vector<UnplacedStep> steps;
  const kernel::PlanLoop* loop = nullptr;
};

// A step of a body that does the same in each iteration, such as the packing of an operand, comes
// before its loop.
std::vector<StepGroup> GroupSteps(const kernel::Plan& plan, std::vector<UnplacedStep> steps);

}  // namespace subjit

#endif  // SUBJIT_COMPILER_PROGRAM_GROUP_STEPS_H_
