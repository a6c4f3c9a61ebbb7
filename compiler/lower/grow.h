// Makes outputs that extend an argument write only their new rows.
//
//   past: [B,H,L,D] = parameter 0               buffer: [B,H,C,D] = parameter 0
//   present: [B,H,T,D] = concat past new   ->   next: [B,H,C,D] = scatter new at row L of buffer
//   ... = dot q present                         present: [B,H,T,D] = view next
//                                               ... = dot q present
//
// The argument and the output are both that buffer, which the caller must pass for the two. No row
// below L is written. The capacity C is the least power of two above T. It is a formula of T, so it
// adds no size to the signature, and a program serves the same lengths as it would without it.
//
// The output then has the buffer's shape. To tell its own, each growing argument, in their order,
// adds an empty output of [B,H,T,D,0] after the others.

#ifndef SUBJIT_COMPILER_LOWER_GROW_H_
#define SUBJIT_COMPILER_LOWER_GROW_H_

#include "absl/status/statusor.h"
#include "compiler/ir/function.h"
#include "compiler/ops/signature.h"

namespace subjit {

// Requires that each growing argument is dense, and that its output starts with its elements.
absl::StatusOr<ir::Function> GrowInPlace(const ir::Function& function, const Signature& signature);

}  // namespace subjit

#endif  // SUBJIT_COMPILER_LOWER_GROW_H_
