// What the compiler makes of a subgraph and a signature: plain data that can be stored.
//
// A kernel's entry point is named by KernelSymbol. On a CPU it is a CpuKernel. On a GPU it takes
// one pointer per buffer and then one int64 per parameter.

#ifndef SUBJIT_COMPILER_PROGRAM_PROGRAM_H_
#define SUBJIT_COMPILER_PROGRAM_PROGRAM_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "compiler/ir/routine.h"
#include "compiler/ir/size_rules.h"
#include "compiler/kernel/plan.h"
#include "graph/dtype.h"
#include "graph/tensor.h"
#include "support/digest.h"
#include "support/encoding.h"

namespace subjit {

// Runs units [begin, end) of a launch. Disjoint ranges may run at once, each with its own scratch.
using CpuKernel = void (*)(void* const* buffers, const int64_t* parameters, int64_t begin,
                           int64_t end, void* scratch);

// Offsets into the arena and the literals are multiples of this.
inline constexpr int64_t kBufferAlignment = 256;

// Where a kernel's buffer lies.
struct Location {
  enum class Space : uint8_t {
    kArgument,  // `at` is the argument's position.
    kOutput,    // `at` is the output's position. Outputs are dense and aligned like allocations.
    kArena,     // `at` is a byte offset into the run's scratch memory.
    kLiterals,  // `at` is a byte offset into Program::literals.
    kDerived,   // `at` is a position in Program::derived.
    kStatus,    // An IndexFault that starts as 0. A kernel that meets an index out of range fills
                // it in, and goes on harmlessly.
  };
  Space space = Space::kArena;
  int64_t at = 0;
  SUBJIT_FIELDS(space, at)
};

// What a step has to do, for profiles.
struct Work {
  double flops = 0;  // Each function counts as one, and each term of a Dot as two.
  double bytes = 0;  // Read and written, counting each element once.
  SUBJIT_FIELDS(flops, bytes)
};

struct KernelLaunch {
  int kernel = 0;  // A position in Program::kernels.
  std::vector<int64_t> parameters;
  kernel::Geometry geometry;
  std::optional<CustomPlan> custom;  // A custom op's kernel on a GPU has this for its geometry.
  SUBJIT_FIELDS(kernel, parameters, geometry, custom)
};

// A number of a step that depends on the sizes of a call. The step itself has the example's.
struct Patch {
  enum class Field : uint8_t {
    kParameter,  // `position` is its slot.
    kUnits,
    kScratchBytes,
    kConfig,  // `position` is that of an int64 in a LibraryCall's config, in bytes.
    kCount,   // `position` is among a Collective's counts.
    kOffset,  // `position` is that of a buffer in the arena.
    kFlops,
    kBytes,
  };
  Field field = Field::kParameter;
  int32_t position = 0;
  FormulaId formula = 0;
  SUBJIT_FIELDS(field, position, formula)
};

struct Step {
  std::variant<KernelLaunch, Routine> action;
  std::vector<Location> buffers;
  std::vector<int> sources;  // Positions in the subgraph of the nodes that it computes.
  Work work;
  std::vector<Patch> patches;

  // Null if the step is of the other kind.
  const KernelLaunch* launch() const { return std::get_if<KernelLaunch>(&action); }
  const Routine* routine() const { return std::get_if<Routine>(&action); }

  SUBJIT_FIELDS(action, buffers, sources, work, patches)
};

// The values of a program's formulas in one call. Empty for the call that it was planned for.
using SizeValues = std::span<const int64_t>;

// A step with the action and the work of `step` at these sizes: itself, or else `scratch`.
const Step& AtSizes(const Step& step, SizeValues values, Step& scratch);

// A buffer that depends on constant arguments alone, such as packed weights. It is computed once
// per binding, and shared by every program that derives it the same way from the same weights.
struct Derived {
  // Identifies the computation, with `arguments` standing for the weights that it starts from.
  Digest transform;
  std::vector<int> arguments;
  int64_t bytes = 0;

  // They write this buffer alone, and read arguments, literals and earlier derived buffers. One
  // that no step of the run reads is needed only while later ones are computed.
  std::vector<Step> steps;
  SUBJIT_FIELDS(transform, arguments, bytes, steps)
};

// Steps that run several times in turn. They are all kernels.
struct StepLoop {
  // A number that may depend on the sizes of a call.
  struct Amount {
    int64_t example = 0;
    FormulaId formula = kNoFormula;

    int64_t At(SizeValues values) const {
      return values.empty() || formula == kNoFormula ? example : values[formula];
    }
    SUBJIT_FIELDS(example, formula)
  };

  // A buffer that lies further on than its Location says, by some strides in each iteration.
  struct Slice {
    int buffer = 0;  // Among those of each of the loop's steps in turn.
    kernel::Slicing slicing = kernel::Slicing::kRow;
    Amount stride;
    SUBJIT_FIELDS(buffer, slicing, stride)
  };

  int begin = 0;  // Positions in Program::steps.
  int end = 0;
  Amount count;
  std::vector<Slice> slices;

  // If there is such a buffer, it is an int32 that the runtime sets, and kernels skip that many
  // rows by themselves. So the same launches, with the same arguments, can serve later iterations.
  std::optional<int> counter;

  SUBJIT_FIELDS(begin, end, count, slices, counter)
};

struct OutputType {
  DType dtype = DType::kFloat32;
  Shape shape;
  SUBJIT_FIELDS(dtype, shape)
};

struct Program {
  std::vector<OutputType> outputs;
  std::vector<Digest> kernels;  // Distinct keys, which cover the target and the compiler's version.
  std::vector<Derived> derived;
  std::vector<Step> steps;             // Run in order.
  std::vector<StepLoop> loops;         // In order too.
  std::vector<kernel::Alias> aliases;  // Otherwise no output may overlap an argument.
  std::string literals;
  int64_t arena_bytes = 0;
  // Positions in `kernels` of those that check a matrix instruction which others use. One wave runs
  // each, and writes a 1 for every lane that is right to its only buffer, of int32.
  std::vector<int> probes;
  // It is there if the program is one rank's. Ranks may run theirs together only if these are
  // equal.
  std::optional<Digest> sharding;

  // The numbers above are those of one call. These give them for the others that it serves.
  SizeRules sizes;
  std::vector<FormulaId> output_extents;  // Of each output in turn.
  FormulaId arena_size = kNoFormula;

  // Null unless that step is in one.
  const StepLoop* LoopOf(size_t step) const;

  // How many kernels and routines a run starts.
  int64_t LaunchesAt(SizeValues values) const;

  std::vector<OutputType> OutputsAt(SizeValues values) const;
  int64_t ArenaBytesAt(SizeValues values) const {
    return values.empty() || arena_size == kNoFormula ? arena_bytes : values[arena_size];
  }

  SUBJIT_FIELDS(outputs, kernels, derived, steps, loops, aliases, literals, arena_bytes, probes,
                sharding, sizes, output_extents, arena_size)
};

// Its derived buffers, its steps and its guards, a line each.
std::string ToString(const Program& program);

// Whether every step names a kernel and places that exist.
absl::Status Verify(const Program& program);

// Machine code: a relocatable object on a CPU, and a cubin or a code object on a GPU.
struct Module {
  std::vector<Digest> kernels;
  std::string image;
  SUBJIT_FIELDS(kernels, image)
};

inline std::string KernelSymbol(const Digest& key) { return "subjit_" + key.ToHex().substr(0, 24); }

}  // namespace subjit

#endif  // SUBJIT_COMPILER_PROGRAM_PROGRAM_H_
