// The Builder's rewrites. None changes a single bit of a result, other than a NaN's payload or the
// sign of a zero sum.

#ifndef SUBJIT_COMPILER_BUILDER_SIMPLIFY_H_
#define SUBJIT_COMPILER_BUILDER_SIMPLIFY_H_

#include <optional>

#include "absl/types/span.h"
#include "compiler/builder/value.h"
#include "compiler/ir/function.h"

namespace subjit::ir {

// Builds a simpler equal of a well-typed instruction, if there is one. Otherwise it may still bring
// `primitive` into its canonical form. Rewrites nest only a few deep, whatever the function.
std::optional<ops::Value> Simplify(Builder& builder, Primitive& primitive,
                                   absl::Span<const ops::Value> operands, const Type& type);

bool IsFn(ops::Value value, Fn fn);

// The number that every element of `value` is in every call, if there is one.
std::optional<double> AsFixedSplat(ops::Value value);

}  // namespace subjit::ir

#endif  // SUBJIT_COMPILER_BUILDER_SIMPLIFY_H_
