// The last step of planning: gives every buffer a place, and moves what derives from constants out
// of the run.

#ifndef SUBJIT_COMPILER_PROGRAM_ASSEMBLE_H_
#define SUBJIT_COMPILER_PROGRAM_ASSEMBLE_H_

#include <span>
#include <vector>

#include "compiler/kernel/plan.h"
#include "compiler/program/program.h"

namespace subjit {

// A step whose buffers have no places yet.
struct UnplacedStep {
  struct Use {
    kernel::BufferId buffer = 0;
    bool written = false;
  };
  struct Size {
    Patch::Field field = Patch::Field::kParameter;
    int32_t position = 0;
    Dim value;
  };
  Step step;
  std::vector<Use> uses;
  std::vector<Size> sizes;  // Those that are symbolic become patches.

  // Notes the size, and returns its example.
  int64_t Note(Patch::Field field, int32_t position, Dim size) {
    if (size.is_symbolic()) sizes.push_back({field, position, size});
    return size.example();
  }
};

// Fills in all of `program` but its kernels and aliases. It ends the thread's recording of sizes.
void Assemble(const kernel::Plan& plan, std::vector<UnplacedStep> steps,
              std::span<const ir::Type> outputs, Program& program);

}  // namespace subjit

#endif  // SUBJIT_COMPILER_PROGRAM_ASSEMBLE_H_
