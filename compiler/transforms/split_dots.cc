#include "compiler/transforms/split_dots.h"

#include <algorithm>
#include <span>
#include <utility>

#include "compiler/builder/rewrite.h"

namespace subjit::transforms {
namespace {

using ops::Value;

constexpr int64_t kTileSide = 128;
constexpr int64_t kTilesPerUnit = 4;
constexpr int64_t kShortestPart = 256;

// Below both of these, a second kernel costs more than it saves.
constexpr int64_t kLongSum = 1 << 14;
constexpr int64_t kManyTerms = 1 << 26;

// With this many results, a product with a vector has threads enough.
constexpr int64_t kManyColumns = 1024;

// How many parts to cut each contracted axis into. Empty to leave the Dot whole.
Dims ChooseParts(const ir::Function& function, const ir::Instruction& instruction,
                 const Machine& machine, GemmTest goes_to_library) {
  const auto* dot = instruction.As<ir::Dot>();
  if (dot == nullptr || instruction.type.dtype != dot->accumulator) return {};
  for (const ir::Id operand : instruction.operands) {
    if (function[operand].type.dtype != dot->accumulator) return {};
  }
  const std::span<const Dim> left = function[instruction.operands[0]].type.dims;
  const std::span<const Dim> summed = left.last(dot->contracted_rank);
  const auto count = [](std::span<const Dim> dims) { return Product(ToDims(TypicalShape(dims))); };
  const Dim batch = count(left.first(dot->batch_rank));
  const Dim rows = count(left.first(left.size() - summed.size()).subspan(dot->batch_rank));
  const Dim results = count(instruction.type.dims);
  const Dim columns = FloorDiv(results, batch * rows);
  const Dim length = count(summed);
  if (length < 4 * kShortestPart || (length < kLongSum && results * length < kManyTerms) ||
      (std::min(rows, columns) <= 2 && results >= kManyColumns)) {
    return {};
  }
  if (summed.size() == 1 && goes_to_library({instruction.type.dtype, batch.value(), rows.value(),
                                             columns.value(), length.value()})) {
    return {};
  }
  const Dim tiles = batch * CeilDiv(rows, kTileSide) * CeilDiv(columns, kTileSide);
  int64_t wanted = std::min(kTilesPerUnit * machine.compute_units / tiles.value(),
                            length.value() / kShortestPart);
  Dims parts;
  for (const Dim extent : summed) {
    int64_t divisor = std::max<int64_t>(wanted, 1);
    while (!extent.IsMultipleOf(divisor)) --divisor;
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

absl::StatusOr<ir::Function> SplitDots(ir::Function function, const Machine& machine,
                                       GemmTest goes_to_library) {
  const auto is_split = [&](const ir::Instruction& instruction) {
    return !ChooseParts(function, instruction, machine, goes_to_library).empty();
  };
  if (std::ranges::none_of(function.instructions, is_split)) return function;
  return ir::Rewrite(function, [&](ir::Builder& builder, const ir::Instruction& instruction,
                                   absl::Span<const Value> operands) {
    const Dims parts = ChooseParts(function, instruction, machine, goes_to_library);
    if (parts.empty()) return builder.Copy(instruction, operands);
    const auto [batch_rank, summed, accumulator] = *instruction.As<ir::Dot>();
    const Value sums = Dot(InParts(operands[0], operands[0].rank() - summed, parts),
                           InParts(operands[1], batch_rank, parts), summed + batch_rank, summed);
    return Sum(sums, ops::AxisRange(0, summed));
  });
}

}  // namespace subjit::transforms
