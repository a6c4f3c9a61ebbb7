#include "compiler/transforms/split_reductions.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <vector>

#include "compiler/builder/rewrite.h"

namespace subjit::transforms {
namespace {

using ops::Value;

SplitRule RuleFor(const Machine& machine, bool along_rows, int64_t results) {
  if (along_rows) return machine.split_rows;
  const bool has_few = results <= machine.split_few_columns.most_results;
  return has_few ? machine.split_few_columns : machine.split_columns;
}

struct Split {
  int axis = 0;
  int64_t chunk = 1;
};

std::optional<Split> ChooseSplit(const Dims& exact, const ir::Axes& axes, const Machine& machine) {
  const Dims dims = ToDims(TypicalShape(exact));
  int64_t length = 1;
  for (int axis : axes) length *= dims[axis].value();
  if (length <= 1) return std::nullopt;
  const int64_t results = Product(dims).value() / length;
  const bool along_rows = Product(std::span(dims).subspan(axes.back() + 1)) == 1;
  const SplitRule rule = RuleFor(machine, along_rows, results);
  if (results > rule.most_results || length <= rule.most_terms) return std::nullopt;

  // A chunk is the last reduced axes, and part of the one before them.
  int64_t within = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const int64_t wanted = rule.chunk / static_cast<int64_t>(std::bit_ceil<uint64_t>(within));
    if (dims[*axis] > wanted) return Split{*axis, std::max<int64_t>(wanted, 1)};
    within *= dims[*axis].value();
  }
  return std::nullopt;
}

Value ReduceInChunks(Fn combine, Value x, ir::Axes axes, const Machine& machine) {
  const DType dtype = x.dtype();
  while (const std::optional<Split> split = ChooseSplit(x.dims(), axes, machine)) {
    x = Widen(x);
    const Dim extent = x.dim(split->axis);
    const Dim chunks = CeilDiv(extent, split->chunk);
    x = PadAxis(x, split->axis, 0, chunks * split->chunk - extent,
                x.builder().Constant(ir::Identity(combine, x.dtype())));
    Dims dims = x.dims();
    dims[split->axis] = split->chunk;
    dims.insert(dims.begin() + split->axis, chunks);

    ir::Axes within;
    while (!axes.empty() && axes.back() >= split->axis) {
      within.push_back(axes.back() + 1);
      axes.pop_back();
    }
    axes.push_back(split->axis);
    x = Reduce(combine, Reshape(x, dims), within);
    if (!x.builder().ok()) return x;
  }
  return Cast(Reduce(combine, x, axes), dtype);
}

}  // namespace

absl::StatusOr<ir::Function> SplitReductions(ir::Function function, const Machine& machine) {
  auto needs_split = [&](const ir::Instruction& instruction) {
    const auto* reduce = instruction.As<ir::Reduce>();
    return reduce != nullptr &&
           ChooseSplit(function[instruction.operands[0]].type.dims, reduce->axes, machine);
  };
  if (std::ranges::none_of(function.instructions, needs_split)) return function;
  return ir::Rewrite(function, [&](ir::Builder& builder, const ir::Instruction& instruction,
                                   absl::Span<const Value> operands) {
    if (!needs_split(instruction)) return builder.Copy(instruction, operands);
    const auto& reduce = *instruction.As<ir::Reduce>();
    return ReduceInChunks(reduce.combine, operands[0], reduce.axes, machine);
  });
}

}  // namespace subjit::transforms
