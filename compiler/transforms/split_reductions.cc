#include "compiler/transforms/split_reductions.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>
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

// A length near `wanted` that leaves no ragged chunk, if there is one.
int64_t EvenChunk(Dim extent, int64_t wanted) {
  for (int64_t chunk = wanted; 4 * chunk >= 3 * wanted && !extent.varies(); --chunk) {
    if (extent.IsMultipleOf(chunk)) return chunk;
  }
  return wanted;
}

// The results of chunks are in cache, so twice as many of those are taken at once.
std::optional<Split> ChooseSplit(const Dims& exact, const ir::Axes& axes, const Machine& machine,
                                 bool is_first = true) {
  const Dims dims = ToDims(TypicalShape(exact));
  int64_t length = 1;
  for (int axis : axes) length *= dims[axis].value();
  if (length <= 1) return std::nullopt;
  const int64_t results = Product(dims).value() / length;
  const bool along_rows = Product(std::span(dims).subspan(axes.back() + 1)) == 1;
  const SplitRule rule = RuleFor(machine, along_rows, results);
  if (results > rule.most_results || length <= rule.most_terms * (is_first ? 1 : 2))
    return std::nullopt;

  // A chunk is the last reduced axes, and part of the one before them.
  int64_t within = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const int64_t wanted = rule.chunk / static_cast<int64_t>(std::bit_ceil<uint64_t>(within));
    if (dims[*axis] > wanted)
      return Split{*axis, EvenChunk(exact[*axis], std::max<int64_t>(wanted, 1))};
    within *= dims[*axis].value();
  }
  return std::nullopt;
}

// A tensor whose split axis has become two. Its reduced axes are those `within` a chunk, and after
// these those `across` the chunks.
struct Chunks {
  Chunks(Value whole, ir::Axes axes, Split split, Value fill) : across(std::move(axes)) {
    const Dim extent = whole.dim(split.axis);
    const Dim count = CeilDiv(extent, split.chunk);
    Dims dims = whole.dims();
    dims[split.axis] = split.chunk;
    dims.insert(dims.begin() + split.axis, count);
    x = Reshape(PadAxis(whole, split.axis, 0, count * split.chunk - extent, fill), dims);
    while (!across.empty() && across.back() >= split.axis) {
      within.push_back(across.back() + 1);
      across.pop_back();
    }
    across.push_back(split.axis);
  }

  Value x;
  ir::Axes within;
  ir::Axes across;
};

Value ReduceInChunks(Fn combine, Value x, ir::Axes axes, const Machine& machine, bool is_first) {
  const DType dtype = x.dtype();
  while (const std::optional<Split> split =
             ChooseSplit(x.dims(), axes, machine, std::exchange(is_first, false))) {
    x = Widen(x);
    const Chunks chunks(x, axes, *split, x.builder().Constant(ir::Identity(combine, x.dtype())));
    x = Reduce(combine, chunks.x, chunks.within);
    axes = chunks.across;
    if (!x.builder().ok()) return x;
  }
  return Cast(Reduce(combine, x, axes), dtype);
}

// Whether `sum` adds up (x - m)^2, where m is a multiple of the same sum of x.
bool SumsSquaredDeviations(const ir::Function& function, const ir::Instruction& sum) {
  const auto applies = [&](const ir::Instruction& instruction, Fn fn) {
    const auto* elementwise = instruction.As<ir::Elementwise>();
    return elementwise != nullptr && elementwise->fn == fn;
  };
  const ir::Instruction& square = function[sum.operands[0]];
  if (sum.As<ir::Reduce>()->combine != Fn::kAdd || !IsFloat(sum.type.dtype) ||
      IsNarrowFloat(sum.type.dtype) || !applies(square, Fn::kMul) ||
      square.operands[0] != square.operands[1]) {
    return false;
  }
  const ir::Instruction& deviation = function[square.operands[0]];
  if (!applies(deviation, Fn::kSub)) return false;
  const ir::Axes& axes = sum.As<ir::Reduce>()->axes;
  const ir::Instruction* mean = &function[deviation.operands[1]];
  const auto is_summed = [&](const ir::View::Term& term) {
    return std::ranges::count(axes, term.result_axis) > 0;
  };
  if (!mean->Is<ir::View>() || std::ranges::any_of(mean->As<ir::View>()->terms, is_summed))
    return false;
  while (mean->Is<ir::View>() || applies(*mean, Fn::kMul) || applies(*mean, Fn::kDiv))
    mean = &function[mean->operands[0]];
  const auto* total = mean->As<ir::Reduce>();
  return total != nullptr && total->combine == Fn::kAdd && total->axes == axes &&
         mean->operands[0] == deviation.operands[0];
}

// Each chunk takes its two passes while it is in cache, around its own mean c. With d = c - m,
//
//   sum (x - m)^2 = sum (x - c)^2 + d * (2 * sum (x - c) + count * d)
Value SumSquaresInChunks(Value x, Value mean, const ir::Axes& axes, const Machine& machine) {
  ir::Builder& builder = x.builder();
  const Split split = *ChooseSplit(x.dims(), axes, machine);
  const Chunks chunks(x, axes, split, builder.Constant(ir::Identity(Fn::kAdd, x.dtype())));
  const int rank = chunks.x.rank();
  const Dim extent = x.dim(split.axis);
  const Value left =
      extent - builder.Positions(chunks.x.dim(split.axis), split.axis, rank) * split.chunk;
  Dim others = 1;
  for (const int axis : axes) {
    if (axis > split.axis) others *= x.dim(axis);
  }
  const bool is_ragged = !extent.IsMultipleOf(split.chunk);
  const Value length = is_ragged ? Min(left, split.chunk) : builder.Integer(split.chunk);
  const Value count = Cast(length * others, x.dtype());
  const auto total = [&](Value terms) { return Sum(terms, chunks.within, ops::kKeepDims); };

  const Value own_mean = total(chunks.x) / count;
  Value deviations = chunks.x - own_mean;
  if (is_ragged)
    deviations = Select(builder.Positions(split.chunk, split.axis + 1, rank) < left, deviations, 0);
  for (const int axis : axes) mean = Slice(mean, axis, 0, 1);
  const Value shift = own_mean - Unsqueeze(mean, split.axis);
  const Value squares = total(deviations * deviations);
  const Value sums = Max(squares + shift * (2 * total(deviations) + count * shift), 0);
  return ReduceInChunks(Fn::kAdd, Sum(sums, chunks.within), chunks.across, machine, false);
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
    if (!SumsSquaredDeviations(function, instruction))
      return ReduceInChunks(reduce.combine, operands[0], reduce.axes, machine, true);
    const Value deviations = operands[0].operand(0);
    return SumSquaresInChunks(deviations.operand(0), deviations.operand(1), reduce.axes, machine);
  });
}

}  // namespace subjit::transforms
