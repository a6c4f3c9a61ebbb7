// Lets steps run beside a collective, by waiting for it only where its result is first read:
//
//   dw = all-reduce(partial)           start dw = all-reduce(partial)
//   dx = dot(dy, w)             ->     dx = dot(dy, w)
//   ... = dw * rate                    wait for dw
//                                      ... = dw * rate
//
// The wait names both buffers, so both keep their places until then.
#ifndef SUBJIT_COMPILER_PROGRAM_OVERLAP_H_
#define SUBJIT_COMPILER_PROGRAM_OVERLAP_H_

#include <vector>

#include "compiler/kernel/plan.h"
#include "compiler/program/group_steps.h"

namespace subjit {

std::vector<StepGroup> OverlapCollectives(const kernel::Plan& plan, std::vector<StepGroup> groups);

}  // namespace subjit

#endif  // SUBJIT_COMPILER_PROGRAM_OVERLAP_H_
