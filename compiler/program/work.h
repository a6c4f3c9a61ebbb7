// The arithmetic and the memory traffic of a dispatch, for profiles.

#ifndef SUBJIT_COMPILER_PROGRAM_WORK_H_
#define SUBJIT_COMPILER_PROGRAM_WORK_H_

#include "compiler/kernel/plan.h"
#include "compiler/program/program.h"

namespace subjit {

struct VaryingWork {
  Dim flops;
  Dim bytes;
};

// It covers the dispatch's parts. Nothing is known of a custom op's arithmetic.
VaryingWork WorkOf(const kernel::Dispatch& dispatch, const kernel::Plan& plan);

}  // namespace subjit

#endif  // SUBJIT_COMPILER_PROGRAM_WORK_H_
