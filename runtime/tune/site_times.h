// Shares out the times of a program's steps among its sites, by the nodes that they compute.

#ifndef SUBJIT_RUNTIME_TUNE_SITE_TIMES_H_
#define SUBJIT_RUNTIME_TUNE_SITE_TIMES_H_

#include <span>
#include <vector>

#include "compiler/backend/sites.h"
#include "runtime/tune/test_bench.h"

namespace subjit {

// Positions in `steps`. They include the copies that a schedule adds. Where one node takes several
// kernels, their sites all have the same steps.
std::vector<int> StepsOf(const Site& site, std::span<const StepTime> steps);

double SecondsOf(const Site& site, std::span<const StepTime> steps);
double SecondsOf(std::span<const StepTime> steps);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_TUNE_SITE_TIMES_H_
