#include "compiler/transforms/decompose.h"

#include <algorithm>

#include "compiler/builder/rewrite.h"
#include "compiler/transforms/decompose_convolution.h"
#include "compiler/transforms/decompose_sort.h"

namespace subjit::transforms {
namespace {

bool IsComposite(const ir::Instruction& instruction) {
  return instruction.Is<ir::Convolution>() || instruction.Is<ir::Sort>();
}

ops::Value Expand(ir::Builder& builder, const ir::Instruction& instruction,
                  absl::Span<const ops::Value> operands, const TopKRule& top_k) {
  const Dims& dims = instruction.type.dims;
  if (const ir::Convolution* convolution = instruction.As<ir::Convolution>()) {
    return ops::DecomposeConvolution(operands[0], operands[1], *convolution, dims);
  }
  if (const ir::Sort* sort = instruction.As<ir::Sort>()) {
    return ops::DecomposeSort(operands[0], dims.back(), sort->descending, top_k);
  }
  return builder.Copy(instruction, operands);
}

}  // namespace

absl::StatusOr<ir::Function> Decompose(const ir::Function& function, const TopKRule& top_k) {
  if (std::ranges::none_of(function.instructions, IsComposite)) return function;
  return ir::Rewrite(function, [&](ir::Builder& builder, const ir::Instruction& instruction,
                                   absl::Span<const ops::Value> operands) {
    return Expand(builder, instruction, operands, top_k);
  });
}

}  // namespace subjit::transforms
