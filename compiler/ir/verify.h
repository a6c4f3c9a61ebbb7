// The typing rule of each primitive.

#ifndef SUBJIT_COMPILER_IR_VERIFY_H_
#define SUBJIT_COMPILER_IR_VERIFY_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "compiler/ir/function.h"

namespace subjit::ir {

// Whether `primitive` can make a `result` from `operands`. Whether a size varies plays no part.
absl::Status CheckTypes(const Primitive& primitive, absl::Span<const Instruction* const> operands,
                        const Type& result);

// Whether each operand comes before its user, and each instruction is well typed.
absl::Status Verify(const Function& function);

// Whether every element of a non-empty view lies inside its operand.
bool IsInBounds(const View& view, const Dims& operand, const Dims& result);

// An error if a tensor of this type passes kMaxTensorBytes. CheckTypes lets some of those pass.
absl::Status CheckSize(const Type& type);

// Whether a view that is in bounds reads every element, and does no more than repeat and transpose.
bool OnlyBroadcasts(const View& view, const Dims& operand, const Dims& result);

}  // namespace subjit::ir

#endif  // SUBJIT_COMPILER_IR_VERIFY_H_
