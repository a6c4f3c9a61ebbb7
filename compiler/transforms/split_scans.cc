#include "compiler/transforms/split_scans.h"

#include <algorithm>
#include <span>

#include "compiler/builder/rewrite.h"

namespace subjit::transforms {
namespace {

using ops::Value;

struct Splitter {
  // 0 if it stays whole.
  int64_t ChunkOf(const ir::Scan& scan, const ir::Type& type) const {
    if (scan.combine == Fn::kMul && IsFloat(type.dtype)) return 0;
    const bool is_last = Product(std::span(type.dims).subspan(scan.axis + 1)).Is(1);
    const SplitRule& rule = is_last ? rows : columns;
    const int64_t length = type.dims[scan.axis].typical();
    return length > rule.most_terms && type.size().typical() / length <= rule.most_results
               ? rule.chunk
               : 0;
  }

  Value Split(const ir::Scan& scan, Value x) const {
    const auto [combine, axis] = scan;
    const int64_t chunk = x.builder().ok() ? ChunkOf(scan, x.type()) : 0;
    if (chunk == 0) return Scan(combine, x, axis);
    const Dim length = x.dim(axis);
    const Dim count = CeilDiv(length, chunk);
    const Value identity = x.builder().Constant(ir::Identity(combine, ComputeType(x.dtype())));
    const Value padded = PadAxis(Widen(x), axis, 0, count * chunk - length, identity);
    Dims dims = x.dims();
    dims[axis] = chunk;
    dims.insert(dims.begin() + axis, count);
    const Value within = Scan(combine, Reshape(padded, dims), axis + 1);
    const Value totals = Slice(within, axis + 1, chunk - 1, 1);
    const Value before = Split(scan, Slice(PadAxis(totals, axis, 1, 0, identity), axis, 0, count));
    const Value all = Reshape(ops::Apply(combine, {before, within}), padded.dims());
    return Cast(Slice(all, axis, 0, length), x.dtype());
  }

  const SplitRule& rows;
  const SplitRule& columns;
};

}  // namespace

absl::StatusOr<ir::Function> SplitScans(ir::Function function, const SplitRule& rows,
                                        const SplitRule& columns) {
  const Splitter splitter = {rows, columns};
  const auto is_split = [&](const ir::Instruction& instruction) {
    const auto* scan = instruction.As<ir::Scan>();
    return scan != nullptr && splitter.ChunkOf(*scan, instruction.type) > 0;
  };
  if (std::ranges::none_of(function.instructions, is_split)) return function;
  return ir::Rewrite(function, [&](ir::Builder& builder, const ir::Instruction& instruction,
                                   absl::Span<const Value> operands) {
    return is_split(instruction) ? splitter.Split(*instruction.As<ir::Scan>(), operands[0])
                                 : builder.Copy(instruction, operands);
  });
}

}  // namespace subjit::transforms
