// Gathers and scatters.

#include <utility>

#include "compiler/builder/builder.h"
#include "compiler/builder/simplify.h"
#include "compiler/builder/value.h"

namespace subjit::ops {
namespace {

using Values = absl::InlinedVector<Value, 6>;

Value AsIndices(Value indices) {
  // PyTorch's back end makes indices unsigned where they must not count from the end.
  if (const auto* view = indices.instruction().As<ir::View>();
      view != nullptr && indices.dtype() == DType::kUInt64) {
    return indices.builder().Add(*view, {AsIndices(indices.operand(0))},
                                 {DType::kInt64, indices.dims()});
  }
  if (ir::IsFn(indices, Fn::kBitcast) && indices.operand(0).dtype() == DType::kInt64 &&
      IsInteger(indices.dtype())) {
    return indices.operand(0);
  }
  if (IsInteger(indices.dtype())) return Cast(indices, DType::kInt64);
  return indices.builder().Invalid("indices must be integers, not ", Describe(indices));
}

// `operands`, followed by each of `indices` as int64 of `dims`.
Values WithIndices(Values operands, absl::Span<const Value> indices, const Dims& dims) {
  for (Value index : indices) operands.push_back(Broadcast(AsIndices(index), dims));
  return operands;
}

// Whether `indices` plainly holds no negative number.
bool CountsFromStart(Value indices) {
  if (IsUnsigned(indices.dtype())) return true;
  const Value origin = indices.instruction().Is<ir::View>() ? indices.operand(0) : indices;
  const auto* literal = origin.instruction().As<ir::Literal>();
  if (literal == nullptr) return origin.instruction().Is<ir::Iota>();
  return literal->value.size() == 1 && AtMost(0, (*literal)[0]);
}

}  // namespace

Value WrapIndices(Value indices, Dim extent) {
  const Value wide = AsIndices(indices);
  // ir::CountsFromEnd knows this form.
  return CountsFromStart(indices) ? wide : Select(wide < 0, wide + extent, wide);
}

Value Gather(Value x, absl::Span<const Value> indices) {
  Dims dims;
  for (Value index : indices) {
    std::optional<Dims> joined = BroadcastDims(dims, index.dims());
    if (!joined) return x.builder().Invalid("the indices do not broadcast together");
    dims = *std::move(joined);
  }
  return x.builder().Add(ir::Gather{}, WithIndices({x}, indices, dims), {x.dtype(), dims});
}

Value Take(Value x, int axis, Value indices) {
  ir::Builder& builder = x.builder();
  if (axis < 0 || axis >= x.rank()) return builder.Invalid(Describe(x), " has no axis ", axis);
  Dims dims = x.dims();
  dims.insert(dims.erase(dims.begin() + axis), indices.dims().begin(), indices.dims().end());
  Values all;
  for (int i = 0; i < x.rank(); ++i) {
    if (i == axis) {
      all.push_back(Broadcast(AsIndices(indices), dims, AxisRange(axis, axis + indices.rank())));
    } else {
      all.push_back(
          Broadcast(builder.Iota(x.dim(i)), dims, {i < axis ? i : i + indices.rank() - 1}));
    }
  }
  return Gather(x, all);
}

std::vector<Value> IndicesAlong(int axis, Value indices) {
  std::vector<Value> all;
  all.reserve(indices.rank());
  for (int i = 0; i < indices.rank(); ++i) {
    all.push_back(i == axis ? indices
                            : indices.builder().Positions(indices.dim(i), i, indices.rank()));
  }
  return all;
}

Value TakeAlong(Value x, int axis, Value indices) {
  if (axis < 0 || axis >= x.rank() || indices.rank() != x.rank()) {
    return x.builder().Invalid(Describe(indices), " cannot index ", Describe(x), " along axis ",
                               axis);
  }
  return Gather(x, IndicesAlong(axis, indices));
}

Value Scatter(Value x, Value updates, absl::Span<const Value> indices, std::optional<Fn> combine) {
  return x.builder().Add(ir::Scatter{combine}, WithIndices({x, updates}, indices, updates.dims()),
                         x.type());
}

}  // namespace subjit::ops
