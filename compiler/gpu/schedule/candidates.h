// The schedules that a dispatch may have on a GPU. Candidates lists them and changes nothing, and
// Apply carries one out. A schedule sees a varying size only through its power-of-two bucket and
// what it is known to be a multiple of, so nearby shapes share kernels.

#ifndef SUBJIT_COMPILER_GPU_SCHEDULE_CANDIDATES_H_
#define SUBJIT_COMPILER_GPU_SCHEDULE_CANDIDATES_H_

#include <string>
#include <vector>

#include "compiler/gpu/schedule/access.h"
#include "compiler/gpu/schedule/schedule.h"
#include "compiler/kernel/choices.h"
#include "compiler/kernel/plan.h"
#include "compiler/kernel/windows.h"
#include "compiler/target/target.h"

namespace subjit::gpu {

struct Config {
  Schedule schedule;
  int transposed_axis = kNoAxis;  // For a Transpose: the axis that becomes the last but one.
  int64_t owners = 1;             // For a scatter (spread_updates.h).
  kernel::WindowTile windows;

  SUBJIT_FIELDS(schedule, transposed_axis, owners, windows)
};

std::string ToString(const Config& config);

// The first `limit`, starting with the best guess. The pass "order-axes" must have run.
std::vector<Config> Candidates(const Target& target, const kernel::Dispatch& dispatch,
                               const kernel::Plan& plan, int limit);

// The one that `choices` leads to.
Config ChooseConfig(const Target& target, const kernel::Dispatch& dispatch,
                    const kernel::Plan& plan, kernel::Choices& choices);

// Rewrites the kernel as `config` needs, and leaves in config.schedule only what its code depends
// on.
kernel::VaryingGeometry Apply(Config& config, kernel::Kernel& kernel);

}  // namespace subjit::gpu

#endif  // SUBJIT_COMPILER_GPU_SCHEDULE_CANDIDATES_H_
