#include "compiler/transforms/pad_channels.h"

#include <algorithm>

#include "compiler/builder/rewrite.h"

namespace subjit::transforms {
namespace {

using ops::Value;
using enum ir::Convolution::Direction;

constexpr int64_t kLanes = 4;

bool Gains(const ir::Function& function, const ir::Instruction& instruction,
           int64_t fewest_products) {
  const auto* convolution = instruction.As<ir::Convolution>();
  if (convolution == nullptr || convolution->groups > 1 ||
      convolution->direction == kBackwardData || !IsNarrowFloat(instruction.type.dtype)) {
    return false;
  }
  const Dim channels = function[instruction.operands[0]].type.dims[1];
  const ir::Type& second = function[instruction.operands[1]].type;
  const Dim filters = second.dims[convolution->direction == kForward ? 0 : 1];
  const Dim products =
      Dim(second.size().typical() / filters.typical()) * instruction.type.size().typical();
  return !channels.varies() && channels > 2 && !channels.IsMultipleOf(kLanes) &&
         products >= fewest_products;
}

}  // namespace

absl::StatusOr<ir::Function> PadChannels(ir::Function function, int64_t fewest_products) {
  const auto gains = [&](const ir::Instruction& instruction) {
    return Gains(function, instruction, fewest_products);
  };
  if (std::ranges::none_of(function.instructions, gains)) return function;
  return ir::Rewrite(function, [&](ir::Builder& builder, const ir::Instruction& instruction,
                                   absl::Span<const Value> operands) {
    if (!gains(instruction)) return builder.Copy(instruction, operands);
    const auto& convolution = *instruction.As<ir::Convolution>();
    const Dim channels = operands[0].dim(1);
    const Dim padded = CeilDiv(channels, kLanes) * kLanes;
    const auto pad = [&](Value x) { return PadAxis(x, 1, 0, padded - channels, 0); };
    Dims dims = instruction.type.dims;
    if (convolution.direction == kForward)
      return ops::Convolution(pad(operands[0]), pad(operands[1]), convolution, dims);
    dims[1] = padded;
    return Slice(ops::Convolution(pad(operands[0]), operands[1], convolution, dims), 1, 0,
                 channels);
  });
}

}  // namespace subjit::transforms
