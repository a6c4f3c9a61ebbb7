#include "compiler/transforms/split_dots.h"

#include <algorithm>
#include <span>
#include <utility>

#include "compiler/builder/rewrite.h"

namespace subjit::transforms {
namespace {

using ops::Value;

constexpr int64_t kTileSide = 128;
constexpr int64_t kLanes = 8;
constexpr int64_t kTilesPerUnit = 4;
constexpr int64_t kShortestPart = 256;

// Below both of these, a second kernel costs more than it saves.
constexpr int64_t kLongSum = 1 << 14;
constexpr int64_t kManyTerms = 1 << 26;

// With this many results, a product with a vector has threads enough.
constexpr int64_t kManyColumns = 1024;

bool IsMadeOfBytes(const ir::Function& function, ir::Id id) {
  for (; !kByteFactors.contains(function[id].type.dtype); id = function[id].operands[0]) {
    if (!function[id].Is<ir::Elementwise>() && !function[id].Is<ir::View>() &&
        !function[id].Is<ir::Reshape>())
      return false;
  }
  return true;
}

// How many parts to cut each contracted axis into. Empty to leave the Dot whole.
Dims ChooseParts(const ir::Function& function, const ir::Instruction& instruction,
                 SplitChoice choose) {
  const auto* dot = instruction.As<ir::Dot>();
  const DType dtype = instruction.type.dtype;
  if (dot == nullptr || ComputeType(dtype) != dot->accumulator) return {};
  for (const ir::Id operand : instruction.operands) {
    if (function[operand].type.dtype != dtype) return {};
  }
  const std::span<const Dim> left = function[instruction.operands[0]].type.dims;
  const std::span<const Dim> summed = left.last(dot->contracted_rank);
  const auto count = [](std::span<const Dim> dims) {
    return Product(ToDims(TypicalShape(dims))).value();
  };
  const int64_t batch = count(left.first(dot->batch_rank));
  const int64_t rows = count(left.first(left.size() - summed.size()).subspan(dot->batch_rank));
  int64_t wanted =
      choose({dtype, batch, rows, count(instruction.type.dims) / batch / rows, count(summed),
              IsMadeOfBytes(function, instruction.operands[1]), instruction.source},
             summed.size() == 1);
  Dims parts;
  for (const Dim& extent : summed) {
    // Parts of the last axis start at whole vectors, if its rows do.
    const int64_t vector = &extent == &summed.back() && extent.IsMultipleOf(kLanes) ? kLanes : 1;
    int64_t divisor = std::max<int64_t>(wanted, 1);
    while (!extent.IsMultipleOf(divisor * vector)) --divisor;
    const bool is_whole = extent.typical() <= wanted;
    parts.push_back(is_whole ? extent : divisor);
    wanted = is_whole ? wanted / extent.typical() : 1;
  }
  return Product(parts).Is(1) ? Dims() : parts;
}

// Puts an axis for the parts of each contracted axis in front. The first of those is `first`.
Value InParts(Value x, int first, const Dims& parts) {
  const int added = static_cast<int>(parts.size());
  Dims dims = parts;
  dims.insert(dims.end(), x.dims().begin(), x.dims().end());
  ir::View view = {.offsets = Dims(x.rank(), 0)};
  for (int axis = 0; axis < x.rank(); ++axis) view.terms.push_back({added + axis, axis});
  for (int i = 0; i < added; ++i) {
    Dim& length = dims[added + first + i];
    length = FloorDiv(length, parts[i]);
    view.terms.push_back({i, first + i, length});
  }
  return View(x, std::move(view), std::move(dims));
}

}  // namespace

int64_t PartsThatFill(const GemmShape& shape, const Machine& machine) {
  const Dim results = Dim(shape.batch) * shape.m * shape.n;
  if (shape.k < 4 * kShortestPart || (shape.k < kLongSum && results * shape.k < kManyTerms) ||
      (std::min(shape.m, shape.n) <= 2 && results >= kManyColumns)) {
    return 1;
  }
  const Dim tiles = shape.batch * CeilDiv(shape.m, kTileSide) * CeilDiv(shape.n, kTileSide);
  return std::min(kTilesPerUnit * machine.compute_units / tiles.value(), shape.k / kShortestPart);
}

absl::StatusOr<ir::Function> SplitDots(ir::Function function, SplitChoice choose) {
  const auto is_split = [&](const ir::Instruction& instruction) {
    return !ChooseParts(function, instruction, choose).empty();
  };
  if (std::ranges::none_of(function.instructions, is_split)) return function;
  return ir::Rewrite(function, [&](ir::Builder& builder, const ir::Instruction& instruction,
                                   absl::Span<const Value> operands) {
    const Dims parts = ChooseParts(function, instruction, choose);
    if (parts.empty()) return builder.Copy(instruction, operands);
    const auto [batch_rank, summed, accumulator] = *instruction.As<ir::Dot>();
    ir::Type type = {accumulator, parts};
    type.dims.insert(type.dims.end(), instruction.type.dims.begin(), instruction.type.dims.end());
    const Value sums = builder.Add(ir::Dot{summed + batch_rank, summed, accumulator},
                                   {InParts(operands[0], operands[0].rank() - summed, parts),
                                    InParts(operands[1], batch_rank, parts)},
                                   type);
    return Cast(Sum(sums, ops::AxisRange(0, summed)), instruction.type.dtype);
  });
}

}  // namespace subjit::transforms
