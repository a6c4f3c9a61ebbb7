// Calls of routines, which nothing is fused into: their operands and results are all in memory.

#ifndef SUBJIT_COMPILER_FUSION_ROUTINES_H_
#define SUBJIT_COMPILER_FUSION_ROUTINES_H_

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/function.h"
#include "compiler/kernel/plan.h"

namespace subjit::fusion {

// Per call of a routine: the instruction of each result.
using RoutineResults = absl::flat_hash_map<const ir::Callee*, std::vector<ir::Id>>;

// A routine writes even the results that nothing reads, so this appends their instructions.
RoutineResults CompleteResults(ir::Function& function);

// The calls that give the Call `id` and its fellow results. Buffers are named as in trace.h.
std::vector<kernel::Call> CallRoutine(const ir::Function& function, const RoutineResults& results,
                                      ir::Id id);

}  // namespace subjit::fusion

#endif  // SUBJIT_COMPILER_FUSION_ROUTINES_H_
