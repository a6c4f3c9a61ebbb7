// Looks for sizes that no program serves yet, so that warming one call serves all.
//
// It moves one free size at a time, and the sizes that the graph ties to it follow. Each program
// that is added is a new place to start from. That finds the cases of 0, and both sides of a
// threshold.

#ifndef SUBJIT_RUNTIME_LAUNCH_SIZE_SEARCH_H_
#define SUBJIT_RUNTIME_LAUNCH_SIZE_SEARCH_H_

#include <bitset>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/program/program.h"

namespace subjit {

using FixedAxes = std::bitset<2 * ir::kMaxRank>;

// Those that are the same in every call that the program serves.
std::vector<FixedAxes> FixedAxesOfOutputs(const Program& program);

// Gives a program that is right for these sizes, or null if the graph does not take them.
using WarmSizes =
    absl::FunctionRef<absl::StatusOr<std::shared_ptr<const Program>>(std::span<const int64_t>)>;

// It leaves alone the sizes that are negative in `marks`, and goes up to those whose outputs and
// scratch memory take 4 GiB, or four times what those of `first` do. Returns false if it left sizes
// out, because each would need a program of its own.
absl::StatusOr<bool> CoverAllSizes(const std::shared_ptr<const Program>& first,
                                   std::span<const int64_t> marks, WarmSizes warm);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_SIZE_SEARCH_H_
