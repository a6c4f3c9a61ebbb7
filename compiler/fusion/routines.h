// Calls of routines, which nothing is fused into: their operands and results are all in memory.

#ifndef SUBJIT_COMPILER_FUSION_ROUTINES_H_
#define SUBJIT_COMPILER_FUSION_ROUTINES_H_

#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/function.h"
#include "compiler/kernel/plan.h"

namespace subjit::fusion {

// Per Call or Attention: its Results, in order.
using RoutineResults = absl::flat_hash_map<ir::Id, std::vector<ir::Id>>;

// A routine writes even the results that nothing reads, so this appends their instructions.
RoutineResults CompleteResults(ir::Function& function);

// The dispatches that run the Call `id`. Buffers are named as in trace.h.
std::vector<kernel::Dispatch> DispatchRoutine(const ir::Function& function, ir::Id id,
                                              std::span<const ir::Id> results);

}  // namespace subjit::fusion

#endif  // SUBJIT_COMPILER_FUSION_ROUTINES_H_
