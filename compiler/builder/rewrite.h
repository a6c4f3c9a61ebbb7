#ifndef SUBJIT_COMPILER_BUILDER_REWRITE_H_
#define SUBJIT_COMPILER_BUILDER_REWRITE_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/builder/builder.h"

namespace subjit::ir {

// Gives what takes the place of an instruction, from what took the place of its operands.
// Builder::Copy keeps it as it is.
using RewriteRule =
    absl::FunctionRef<ops::Value(Builder&, const Instruction&, absl::Span<const ops::Value>)>;

// Builds `function` anew, instruction by instruction. What replaces one keeps its `source`.
absl::StatusOr<Function> Rewrite(const Function& function, RewriteRule rule);

// Adds the instructions of `function` to `builder`, with argument i in the place of Parameter i.
// Gives its outputs.
std::vector<ops::Value> Inline(Builder& builder, const Function& function,
                               absl::Span<const ops::Value> arguments);

}  // namespace subjit::ir

#endif  // SUBJIT_COMPILER_BUILDER_REWRITE_H_
