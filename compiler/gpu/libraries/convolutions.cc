#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "compiler/builder/rewrite.h"
#include "compiler/gpu/libraries/libraries.h"

namespace subjit::gpu {
namespace {

using ops::Value;
using enum ir::Convolution::Direction;

// Nothing if cuDNN cannot compute it. `size` reads the tensors' extents.
std::optional<LibraryConvolution> Describe(const ir::Function& function,
                                           const ir::Instruction& instruction,
                                           int64_t (Dim::*size)() const) {
  const auto* convolution = instruction.As<ir::Convolution>();
  if (convolution == nullptr || instruction.type.rank() != 4 ||
      ComputeType(instruction.type.dtype) != DType::kFloat32) {
    return std::nullopt;
  }
  const ir::Type& first = function[instruction.operands[0]].type;
  const ir::Type& second = function[instruction.operands[1]].type;
  const ir::Convolution::Direction direction = convolution->direction;
  const ir::Type& input = direction == kBackwardData ? instruction.type : first;
  const ir::Type& weight = direction == kBackwardWeight ? instruction.type : second;
  const ir::Type& output = direction == kForward        ? instruction.type
                           : direction == kBackwardData ? first
                                                        : second;
  for (const ir::Type* type : {&input, &weight, &output}) {
    if (!AtMost(type->size(), INT32_MAX)) return std::nullopt;
  }

  LibraryConvolution call = {direction, input.dtype, static_cast<int32_t>(convolution->groups)};
  for (int axis = 0; axis < 4; ++axis) {
    call.input[axis] = static_cast<int32_t>((input.dims[axis].*size)());
    call.weight[axis] = static_cast<int32_t>((weight.dims[axis].*size)());
    call.output[axis] = static_cast<int32_t>((output.dims[axis].*size)());
  }
  for (int axis = 0; axis < 2; ++axis) {
    const Dim padding = convolution->padding[axis];
    const int64_t stride = convolution->strides[axis];
    const int64_t dilation = convolution->dilations[axis];
    const Dim window = (weight.dims[2 + axis] - 1) * dilation + 1;
    const Dim room = input.dims[2 + axis] + 2 * padding - window;
    if (padding < 0 || padding >= window || room < 0 ||
        FloorDiv(room, stride) + 1 != output.dims[2 + axis] ||
        std::max({(window.*size)(), stride, dilation}) > INT16_MAX) {
      return std::nullopt;
    }
    call.padding[axis] = static_cast<int32_t>((padding.*size)());
    call.strides[axis] = static_cast<int32_t>(stride);
    call.dilations[axis] = static_cast<int32_t>(dilation);
  }
  return call;
}

bool IsComputedFromConstants(const ir::Function& function, ir::Id id) {
  while (!function[id].operands.empty()) id = function[id].operands[0];
  const auto* parameter = function[id].As<ir::Parameter>();
  return parameter == nullptr || parameter->is_constant;
}

bool Pays(const Target& target, const LibraryConvolution& call, bool has_fixed_weights) {
  if (!IsNarrowFloat(call.dtype) || call.groups > 1 || AsCall(call).flops < 2e9) return false;
  if (target.matrix == MatrixInstruction::kNone) return target.has_matrix_units;
  const bool has_window = call.weight[2] * call.weight[3] > 1;
  // An input's gradient over few channels cannot be written in vectors, and generated kernels give
  // its border to the ordinary arithmetic units.
  return call.direction == kBackwardData &&
         (call.input[1] < 8 || (has_window && !has_fixed_weights));
}

Value Call(const LibraryConvolution& call, absl::Span<const Value> operands, const ir::Type& type) {
  const auto callee = std::make_shared<ir::Callee>();
  callee->routine = AsCall(call);
  callee->results = {{type.dtype, {type.dims[0], type.dims[2], type.dims[3], type.dims[1]}},
                     {DType::kUInt8, {kWorkspaceBytes}}};
  const Value result = operands[0].builder().AddCall(
      callee, {MoveAxis(operands[0], 1, 3), MoveAxis(operands[1], 1, 3)})[0];
  return MoveAxis(result, 3, 1);
}

}  // namespace

absl::StatusOr<ir::Function> UseLibraryConvolutions(const Target& target, ir::Function function) {
  const auto pays = [&](const ir::Instruction& instruction) {
    const std::optional<LibraryConvolution> call = Describe(function, instruction, &Dim::typical);
    return call && Pays(target, *call, IsComputedFromConstants(function, instruction.operands[1]));
  };
  if (std::ranges::none_of(function.instructions, pays)) return function;
  return ir::Rewrite(function, [&](ir::Builder& builder, const ir::Instruction& instruction,
                                   absl::Span<const Value> operands) {
    if (!pays(instruction)) return builder.Copy(instruction, operands);
    return Call(*Describe(function, instruction, &Dim::value), operands, instruction.type);
  });
}

}  // namespace subjit::gpu
