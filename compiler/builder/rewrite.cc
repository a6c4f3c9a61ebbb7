#include "compiler/builder/rewrite.h"

#include <span>
#include <vector>

namespace subjit::ir {

absl::StatusOr<Function> Rewrite(const Function& function, RewriteRule rule) {
  Builder builder;
  std::vector<ops::Value> rewritten;
  const auto look_up = [&](std::span<const Id> ids) {
    absl::InlinedVector<ops::Value, 4> values;
    for (Id id : ids) values.push_back(rewritten[id]);
    return values;
  };
  for (const Instruction& instruction : function.instructions) {
    builder.set_source(instruction.source);
    rewritten.push_back(rule(builder, instruction, look_up(instruction.operands)));
    SUBJIT_RETURN_IF_ERROR(builder.status());
  }
  return builder.Finish(look_up(function.outputs));
}

std::vector<ops::Value> Inline(Builder& builder, const Function& function,
                               absl::Span<const ops::Value> arguments) {
  std::vector<ops::Value> copies;
  const auto look_up = [&](std::span<const Id> ids) {
    std::vector<ops::Value> values;
    for (Id id : ids) values.push_back(copies[id]);
    return values;
  };
  for (const Instruction& instruction : function.instructions) {
    const auto* parameter = instruction.As<Parameter>();
    copies.push_back(parameter != nullptr
                         ? arguments[parameter->index]
                         : builder.Copy(instruction, look_up(instruction.operands)));
  }
  return look_up(function.outputs);
}

}  // namespace subjit::ir
