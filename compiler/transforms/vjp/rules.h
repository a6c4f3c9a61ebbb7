// The rules of Backprop. Each takes a value and its cotangent, and adds to those of the operands.
#ifndef SUBJIT_COMPILER_TRANSFORMS_VJP_RULES_H_
#define SUBJIT_COMPILER_TRANSFORMS_VJP_RULES_H_

#include <optional>
#include <span>

#include "compiler/builder/value.h"
#include "compiler/transforms/vjp/backprop.h"

namespace subjit::vjp {

// For any primitive that has one result.
void PullBack(Backprop& backprop, ops::Value y, ops::Value dy);

void PullBackElementwise(Backprop& backprop, ops::Value y, ops::Value dy);

// The cotangent of the View's operand.
ops::Value TransposeView(ops::Value y, ops::Value dy);

// Takes a softmax, its logarithm or attention as one step. Returns whether `y` is one of them.
bool PullBackSoftmax(Backprop& backprop, ops::Value y, ops::Value dy);

// `cotangents` are those of the Call's results.
void PullBackLoop(Backprop& backprop, ops::Value call,
                  std::span<const std::optional<ops::Value>> cotangents);

}  // namespace subjit::vjp

#endif  // SUBJIT_COMPILER_TRANSFORMS_VJP_RULES_H_
