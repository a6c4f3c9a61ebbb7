// A function as a sequence of dispatches, each a kernel with its buffers. Fusion makes it, a back
// end schedules it, and it is then assembled into a Program.

#ifndef SUBJIT_COMPILER_KERNEL_PLAN_H_
#define SUBJIT_COMPILER_KERNEL_PLAN_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "compiler/ir/function.h"
#include "compiler/kernel/kernel.h"
#include "graph/tensor.h"
#include "support/encoding.h"

namespace subjit::kernel {

// An index into Plan::buffers.
using BufferId = int32_t;

// Which part of a buffer iteration t of a loop uses, counted in strides.
enum class Slicing : uint8_t {
  kRow,        // t
  kState,      // t % 2
  kNextState,  // (t + 1) % 2
};

const char* Name(Slicing slicing);

struct Slice {
  BufferId whole = 0;
  int loop = 0;  // A position in Plan::loops.
  Slicing slicing = Slicing::kRow;
  Dim stride;  // In bytes.
};

struct PlanBuffer {
  enum class Role : uint8_t {
    kArgument,
    kOutput,
    kLiteral,
    kTemporary,
    kStatus,  // An IndexFault, zero until a Fault writes it.
    kSlice,
  };
  Role role = Role::kTemporary;
  int position = 0;  // Among the arguments or the outputs.
  Dim bytes;
  bool is_constant = false;  // The same in every run, and for every shape.
  Tensor literal;
  Slice slice;
};

// How a dispatch's kernel and its parts run as one launch.
enum class Joint : uint8_t {
  kNone,
  // Each part is a GEMM that differs from the kernel only in its right buffer and its epilogue.
  kSiblings,
  // The kernel reduces a tensor's rows, and the one part its columns. Their blocks take turns.
  kInterleaved,
  // The parts are more GEMVs of the kernel's vectors. The last may instead compute those vectors.
  kGemvs,
  // Independent kernels, each with blocks of its own.
  kSideBySide,
};

struct Dispatch {
  Kernel kernel;
  std::vector<BufferId> buffers;             // One per buffer of the kernel.
  std::vector<int> sources;                  // The subgraph's nodes that it computes, ascending.
  std::shared_ptr<const ir::Callee> callee;  // Null unless it is a routine's or a loop's.

  Joint joint = Joint::kNone;
  std::vector<Kernel> parts;  // They have the kernel's buffers.
};

// An output that may be given the very memory of an argument, which is dense and as large.
struct Alias {
  int output = 0;
  int argument = 0;
  // The steps only update the output, so it must start as a copy of the argument.
  bool starts_as_argument = false;
  SUBJIT_FIELDS(output, argument, starts_as_argument)
};

// The dispatches that use a loop's slices, or what others of them write, run `count` times in turn.
// Whatever lies between them is run once, before them.
struct PlanLoop {
  Dim count;
  BufferId counter = 0;  // One int32 (Program::loops).
};

struct Plan {
  std::vector<PlanBuffer> buffers;
  std::vector<Dispatch> dispatches;
  std::vector<Alias> aliases;
  std::vector<PlanLoop> loops;

  // The buffer that `id` is a slice of, or else itself.
  BufferId WholeOf(BufferId id) const {
    return buffers[id].role == PlanBuffer::Role::kSlice ? buffers[id].slice.whole : id;
  }

  BufferId AddBuffer(PlanBuffer buffer) {
    buffers.push_back(std::move(buffer));
    return static_cast<BufferId>(buffers.size()) - 1;
  }
};

// Whether the dispatch derives a constant, and so is no step of a run.
bool RunsOnce(const Dispatch& dispatch, const Plan& plan);

// How a dispatch is spread over the machine. It is data of the dispatch, not part of the kernel's
// key.
template <typename Size>
struct BasicGeometry {
  // CPU: units of work. GPU: blocks of a one-dimensional grid.
  Size units = 1;
  // CPU: the fewest units that are worth a task of their own. GPU: threads per block.
  int64_t group = 1;
  // CPU: working memory per thread, aligned to 64 bytes. GPU: dynamic shared memory.
  Size scratch_bytes = 0;

  SUBJIT_FIELDS(units, group, scratch_bytes)
};

using Geometry = BasicGeometry<int64_t>;
using VaryingGeometry = BasicGeometry<Dim>;

// All that a back end generates code from. Every varying Dim in it is a parameter (Dim::slot).
template <typename Schedule>
struct Scheduled {
  Kernel kernel;
  std::vector<Kernel> parts;
  Schedule schedule;
  // Empty unless the last buffer is a loop's counter. Then each of the others starts this many
  // elements further on for each iteration that is counted there.
  Dims advances;
  int parameter_count = 0;
  SUBJIT_FIELDS(kernel, parts, schedule, advances, parameter_count)
};

template <typename Schedule>
struct Named {
  std::string symbol;
  const Scheduled<Schedule>* kernel;
};

// The buffers, and then each dispatch with all its kernels.
std::string ToString(const Plan& plan);

}  // namespace subjit::kernel

#endif  // SUBJIT_COMPILER_KERNEL_PLAN_H_
