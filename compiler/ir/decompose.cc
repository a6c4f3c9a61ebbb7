#include "compiler/ir/decompose.h"

#include <algorithm>
#include <span>
#include <vector>

#include "compiler/ir/builder.h"
#include "compiler/ir/decompose_convolution.h"
#include "compiler/ir/decompose_sort.h"

namespace subjit::ir {
namespace {

bool IsComposite(const Instruction& instruction) {
  return instruction.Is<Convolution>() || instruction.Is<Sort>();
}

ops::Value Rewrite(Builder& builder, const Instruction& instruction,
                   std::span<const ops::Value> operands) {
  builder.set_source(instruction.source);
  const Dims& dims = instruction.type.dims;
  if (const Convolution* convolution = instruction.As<Convolution>()) {
    return ops::DecomposeConvolution(operands[0], operands[1], *convolution, dims);
  }
  if (const Sort* sort = instruction.As<Sort>()) {
    return ops::DecomposeSort(operands[0], dims.back(), sort->descending);
  }
  return builder.Copy(instruction, {operands.data(), operands.size()});
}

}  // namespace

absl::StatusOr<Function> Decompose(const Function& function) {
  if (std::ranges::none_of(function.instructions, IsComposite)) return function;

  Builder builder;
  std::vector<ops::Value> rewritten;
  const auto look_up = [&](std::span<const Id> ids) {
    std::vector<ops::Value> values;
    for (Id id : ids) values.push_back(rewritten[id]);
    return values;
  };
  for (const Instruction& instruction : function.instructions) {
    rewritten.push_back(Rewrite(builder, instruction, look_up(instruction.operands)));
    SUBJIT_RETURN_IF_ERROR(builder.status());
  }
  return builder.Finish(look_up(function.outputs));
}

}  // namespace subjit::ir
