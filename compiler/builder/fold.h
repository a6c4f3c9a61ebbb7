// Evaluation at compile time, which keeps track of the elements that derive from a varying size.

#ifndef SUBJIT_COMPILER_BUILDER_FOLD_H_
#define SUBJIT_COMPILER_BUILDER_FOLD_H_

#include <span>

#include "absl/status/statusor.h"
#include "compiler/ir/function.h"

namespace subjit::ir {

bool HasSymbolicGeometry(const Instruction& instruction);

// Whether Fold would need the value of a symbolic element. It need not to move elements, or for
// integer arithmetic.
bool FoldPinsSizes(const Instruction& instruction, std::span<const Literal> operands);

// The result of `instruction`. An element varies if anything that goes into it does.
absl::StatusOr<Literal> Fold(const Instruction& instruction, std::span<const Literal> operands);

}  // namespace subjit::ir

#endif  // SUBJIT_COMPILER_BUILDER_FOLD_H_
