// The scheduler of each kind of kernel.

#ifndef SUBJIT_COMPILER_CPU_SCHEDULE_SCHEDULERS_H_
#define SUBJIT_COMPILER_CPU_SCHEDULE_SCHEDULERS_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

#include "compiler/cpu/schedule/candidates.h"
#include "compiler/kernel/choices.h"
#include "compiler/kernel/plan.h"
#include "compiler/target/target.h"

namespace subjit::cpu {

// Work below this many cycles is not worth handing to another core.
inline constexpr double kMinTaskCycles = 8000;

// The size to plan for. It does not follow a varying size, so neither does the code.
inline int64_t Nominal(Dim dim) { return dim.varies() ? dim.multiple_of() * 256 : dim.value(); }

kernel::VaryingGeometry SpreadUnits(const Dims& unit_extents, double cycles, Dim scratch_bytes);

// Turns extents and long strides into parameters. Where baking them would gain nothing, this lets
// layers of different sizes share their code.
void ParameterizeSizes(kernel::Kernel& kernel, std::initializer_list<int> vector_axes, int lanes);

// Besides the best guess, which follows from the sizes, a schedule may prefetch nothing, or all
// that it can. Loops may then also stream their stores past the caches.
enum class Memory : uint8_t { kBySize, kPlain, kPrefetch, kPrefetchAndStream };

Config ChooseLoops(const Target& target, const kernel::Dispatch& dispatch, const kernel::Plan& plan,
                   kernel::Choices& choices);
Applied ApplyLoops(const Config& config, kernel::Dispatch& dispatch, kernel::Plan& plan);

// Nothing unless the contraction is a GEMV that runs as loops with several sums at a point.
std::optional<Config> ChooseGemv(const Target& target, const kernel::Dispatch& dispatch,
                                 const kernel::Plan& plan, kernel::Choices& choices);
void Jam(kernel::Kernel& kernel, std::span<const Config::Jammed> jammed);

// Nothing if the contraction runs as loops.
std::optional<Config> ChooseTiles(const Target& target, const kernel::Dispatch& dispatch,
                                  const kernel::Plan& plan, kernel::Choices& choices);
Applied ApplyTiles(const Machine& machine, const Config& config, kernel::Dispatch& dispatch,
                   kernel::Plan& plan);

Config ChooseAttention(const Target& target, const kernel::Kernel& kernel,
                       kernel::Choices& choices);

}  // namespace subjit::cpu

#endif  // SUBJIT_COMPILER_CPU_SCHEDULE_SCHEDULERS_H_
