#include "compiler/cpu/emit/panel_filler.h"

#include "compiler/cpu/math/math.h"
#include "compiler/kernel/gemm.h"

namespace subjit::cpu {

PanelFiller::PanelFiller(Code& code, const kernel::Kernel& kernel, const kernel::Analysis& analysis,
                         const TileSchedule& schedule)
    : code_(code),
      kernel_(kernel),
      schedule_(schedule),
      operand_(kernel[FindDot(kernel)].operands[1]),
      needs_(analysis.Needs({&operand_, 1})),
      per_lane_(schedule.words == Words::kNone ? 1 : 2),
      dtype_(per_lane_ == 1 ? ComputeType(kernel[operand_].dtype) : kernel[operand_].dtype),
      element_(MemoryType(code.getContext(), dtype_)) {}

Int PanelFiller::Stride(int axis) const {
  Int stride = code_(schedule_.columns());
  for (int inner = axis + 1; inner < kernel_.rank(); ++inner)
    stride = stride * code_(kernel_.extents[inner]);
  return stride;
}

llvm::Value* PanelFiller::Fill(const Scope& scope, Int column, Int begin, Int end) const {
  llvm::Value* start =
      code_.Element(code_.getInt8Ty(), code_.scratch(), code_(schedule_.sums_bytes));
  llvm::Value* panel =
      code_.Element(element_, start, code_(0) - begin * Stride(kernel_.outer_rank));
  const Int end_column =
      Min(column + code_(schedule_.columns()), code_(kernel_.extents[schedule_.lane_axis]));
  // Lanes that nothing fills must not hold subnormal numbers, which are slow.
  code_.If(end_column < column + code_(schedule_.columns()), [&] {
    const Int bytes = (end - begin) * Stride(kernel_.outer_rank) * code_(SizeOf(dtype_));
    llvm::Type* line = llvm::FixedVectorType::get(element_, schedule_.lanes * per_lane_);
    code_.For(code_(0), bytes, code_(schedule_.lanes * per_lane_ * SizeOf(dtype_)), [&](Int at) {
      code_.Write(llvm::Constant::getNullValue(line), code_.Element(code_.getInt8Ty(), start, at));
    });
  });
  FillFrom(kernel_.outer_rank, scope, {panel, column, end_column}, begin, end);
  return panel;
}

void PanelFiller::FillFrom(int axis, const Scope& scope, const Place& place, Int begin,
                           Int end) const {
  if (axis == schedule_.fill_axis) return FillTransposed(scope, place, begin, end);
  code_.For(begin, end, code_(1), [&](Int position) {
    Scope inner = scope;
    inner.Bind(axis, position);
    inner.Evaluate(needs_);
    Place next = place;
    next.line = code_.Element(element_, place.line, position * Stride(axis));
    if (axis + 1 < kernel_.rank())
      return FillFrom(axis + 1, inner, next, code_(0), code_(kernel_.extents[axis + 1]));
    inner.ForLanes(schedule_.lane_axis, place.first_column, place.end_column, schedule_.lanes,
                   [&](Scope& at) {
                     const Int offset = at.position(schedule_.lane_axis) - place.first_column;
                     code_.Write(Evaluate(at), code_.Element(element_, next.line, offset));
                   });
  });
}

// Squares that reach past the axis spill into lines that are filled later. Columns past the last
// repeat it.
void PanelFiller::FillTransposed(const Scope& scope, const Place& place, Int begin, Int end) const {
  const int axis = schedule_.fill_axis;
  const int n = schedule_.lanes;
  llvm::Type* row = llvm::FixedVectorType::get(per_lane_ == 1 ? element_ : code_.getInt32Ty(), n);
  llvm::Value* square = code_.StackArray(row, n);
  code_.For(place.first_column, place.end_column, code_(n), [&](Int first) {
    scope.ForLanes(axis, begin, end, n * per_lane_, [&](Scope& along) {
      code_.For(code_(0), code_(n), code_(1), [&](Int i) {
        Scope at = along;
        at.Bind(schedule_.lane_axis, Min(first + i, place.end_column - code_(1)));
        code_.Write(per_lane_ == 1 ? Evaluate(at) : LoadPairs(at), code_.Element(row, square, i));
      });
      code_.Transpose(row, square, n);
      llvm::Value* corner = code_.Element(
          element_, place.line,
          along.position(axis) * Stride(axis) + (first - place.first_column) * code_(per_lane_));
      for (int i = 0; i < n; ++i) {
        code_.Write(code_.Read(row, code_.Element(row, square, code_(i))),
                    code_.Element(row, corner, code_(i * schedule_.vectors)));
      }
    });
  });
}

llvm::Value* PanelFiller::Evaluate(Scope& scope) const {
  scope.Evaluate(needs_);
  return scope.Spread(scope[operand_]);
}

llvm::Value* PanelFiller::LoadPairs(const Scope& scope) const {
  const kernel::Node& load = kernel_[operand_];
  llvm::Type* elements = llvm::FixedVectorType::get(element_, 2 * schedule_.lanes);
  llvm::Value* address =
      code_.Element(element_, code_.buffer(load.buffer), scope.Offset(load.index));
  return scope.mask() == nullptr ? code_.Read(elements, address)
                                 : code_.ReadMasked(elements, address, scope.mask());
}

}  // namespace subjit::cpu
