// Gathers, scatters, and the ops that reorder by indices.

#include <algorithm>
#include <optional>
#include <vector>

#include "compiler/builder/simplify.h"
#include "compiler/ir/index_fault.h"
#include "compiler/ir/verify.h"
#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/op_context.h"

namespace subjit::ops {
namespace {

// The positions on an axis of the data. Constant indices are checked here, while they are still as
// the model wrote them.
Value PositionsOn(OpContext& op, int axis, Value indices) {
  const Value x = op.Input(0);
  const Dim extent = x.dim(axis);
  const auto* view = indices.instruction().As<ir::View>();
  const bool repeats =
      view != nullptr && ir::OnlyBroadcasts(*view, indices.operand(0).dims(), indices.dims());
  const auto* literal = (repeats ? indices.operand(0) : indices).instruction().As<ir::Literal>();
  if (literal != nullptr && IsInteger(indices.dtype()) && !x.size().Is(0)) {
    const bool counts_from_end = !IsUnsigned(indices.dtype());
    for (int64_t i = 0; i < literal->value.size(); ++i) {
      const Dim index = (*literal)[i];
      if (index < extent && index >= (counts_from_end ? -extent : 0)) continue;
      return op.builder().Fail(IndexOutOfRange(index.example(), extent.example(), counts_from_end));
    }
  }
  return WrapIndices(indices, extent);
}

Value BuildGather(OpContext& op) {
  const Value x = op.Input(0);
  const int axis = op.Axis(op.Int("axis", 0), x.rank());
  return Take(x, axis, PositionsOn(op, axis, op.Input(1)));
}

// The index tensors of GatherElements and ScatterElements.
std::vector<Value> ElementIndices(OpContext& op) {
  const Value x = op.Input(0);
  const Value indices = op.Input(1);
  if (indices.rank() != x.rank()) {
    op.Invalid("the indices ", Describe(indices), " must have the rank of the data ", Describe(x));
  }
  const int axis = op.Axis(op.Int("axis", 0), x.rank());
  return IndicesAlong(axis, PositionsOn(op, axis, indices));
}

// Item `position` of each tuple. If a Concat joins the items, this is its operand, so that one that
// only counts along an axis stays affine.
Value Coordinate(Value tuples, int position) {
  const int last = tuples.rank() - 1;
  if (ir::IsFn(tuples, Fn::kBitcast) && tuples.operand(0).dtype() == DType::kInt64)
    return Bitcast(Coordinate(tuples.operand(0), position), tuples.dtype());
  if (const auto* concat = tuples.instruction().As<ir::Concat>(); concat && concat->axis == last) {
    for (int i = 0; i <= position && tuples.operand(i).dim(last).Is(1); ++i) {
      if (i == position) return Squeeze(tuples.operand(i), last);
    }
  }
  return Squeeze(Slice(tuples, last, position, 1), last);
}

// The index tensors of GatherND and ScatterND. The last axis of the indices holds coordinates,
// which follow `batch_rank` shared axes.
std::vector<Value> TupleIndices(OpContext& op, int64_t batch_rank) {
  const Value x = op.Input(0);
  const Value tuples = op.Input(1);
  const int last = tuples.rank() - 1;
  if (batch_rank < 0 || batch_rank > last || tuples.dim(last) > x.rank() - batch_rank ||
      !std::equal(x.dims().begin(), x.dims().begin() + batch_rank, tuples.dims().begin())) {
    op.Invalid("the indices ", Describe(tuples), " do not fit the data ", Describe(x), " with ",
               batch_rank, " batch dimensions");
    return {};
  }
  const int first_free = static_cast<int>(batch_rank + tuples.dim(last).value());
  Dims dims(tuples.dims().begin(), tuples.dims().end() - 1);
  dims.insert(dims.end(), x.dims().begin() + first_free, x.dims().end());
  std::vector<Value> indices;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis >= batch_rank && axis < first_free) {
      const Value coordinate = Coordinate(tuples, axis - static_cast<int>(batch_rank));
      indices.push_back(Broadcast(PositionsOn(op, axis, coordinate), dims, AxisRange(0, last)));
    } else {
      const int target = axis < batch_rank ? axis : last + axis - first_free;
      indices.push_back(Broadcast(op.builder().Iota(x.dim(axis)), dims, {target}));
    }
  }
  return indices;
}

Value BuildGatherElements(OpContext& op) { return Gather(op.Input(0), ElementIndices(op)); }

Value BuildGatherND(OpContext& op) {
  return Gather(op.Input(0), TupleIndices(op, op.Int("batch_dims", 0)));
}

Value ScatterUpdates(OpContext& op, const std::vector<Value>& indices) {
  const Value x = op.Input(0);
  const Value updates = op.Input(2);
  Dims dims;
  for (Value index : indices) dims = BroadcastDims(dims, index.dims()).value_or(dims);
  if (updates.dims() != dims) {
    return op.Invalid("the updates are ", Describe(updates), ", but the indices call for ",
                      Describe(dims));
  }
  const bool is_bool = x.dtype() == DType::kBool;
  const std::string_view reduction = op.Choice("reduction", {"none", "add", "mul", "max", "min"});
  std::optional<Fn> combine;
  if (reduction == "add") combine = is_bool ? Fn::kOr : Fn::kAdd;
  if (reduction == "mul") combine = is_bool ? Fn::kAnd : Fn::kMul;
  if (reduction == "max") combine = is_bool ? Fn::kOr : Fn::kMax;
  if (reduction == "min") combine = is_bool ? Fn::kAnd : Fn::kMin;
  return Scatter(x, updates, indices, combine);
}

Value BuildScatterElements(OpContext& op) { return ScatterUpdates(op, ElementIndices(op)); }

Value BuildScatterND(OpContext& op) { return ScatterUpdates(op, TupleIndices(op, 0)); }

Value BuildTensorScatter(OpContext& op) {
  const Value cache = op.Input(0);
  const Value update = op.Input(1);
  const int axis = op.Axis(op.Int("axis", -2), cache.rank());
  if (axis == 0) return op.Invalid("the sequence axis cannot be 0, which is the batch");
  Dims dims = cache.dims();
  dims[axis] = std::min(update.dim(axis), cache.dim(axis));
  if (update.dims() != dims) {
    return op.Invalid("the update ", Describe(update), " must be the cache ", Describe(cache),
                      " cut short along axis ", axis);
  }
  Value positions = op.builder().Positions(update.dim(axis), axis, cache.rank());
  if (op.HasInput(2)) positions = positions + Broadcast(op.Input(2), update.dims(), {0});
  if (op.Choice("mode", {"linear", "circular"}) == "circular") {
    positions = WrapIndices(positions % cache.dim(axis), cache.dim(axis));
  }
  return Scatter(cache, update, IndicesAlong(axis, Broadcast(positions, update.dims())));
}

Value BuildReverseSequence(OpContext& op) {
  const Value x = op.Input(0);
  const int time_axis = op.Axis(op.Int("time_axis", 0), x.rank());
  const int batch_axis = op.Axis(op.Int("batch_axis", 1), x.rank());
  if (time_axis == batch_axis) return op.Invalid("time_axis and batch_axis must differ");
  const Value lengths = Broadcast(op.Input(1), x.dims(), {batch_axis});
  const Value time = op.builder().Positions(x.dim(time_axis), time_axis, x.rank());
  return TakeAlong(x, time_axis, Select(time < lengths, lengths - 1 - time, time));
}

Value BuildTopK(OpContext& op) {
  const Value x = op.Input(0);
  const int axis = op.Axis(op.Int("axis", -1), x.rank());
  const Dim k = op.opset() < 10 ? Dim(op.Int("k")) : op.KnownDim(1);
  if (k < 0 || k > x.dim(axis)) {
    return op.Invalid("k is ", k.value(), ", but axis ", axis, " has ", x.dim(axis).value(),
                      " elements");
  }
  const int last = x.rank() - 1;
  const Value indices =
      MoveAxis(Sort(MoveAxis(x, axis, last), k, op.Flag("largest", true)), last, axis);
  op.SetOutput(1, indices);
  return TakeAlong(x, axis, indices);
}

constexpr OpInfo kOps[] = {
    {"Gather", Since(1), {2, 2}, kStorable, BuildGather, {.better_known = Inputs(1)}},
    {"GatherElements", Since(11), {2, 2}, kAll, BuildGatherElements},
    {"GatherND", Since(11), {2, 2}, kAll, BuildGatherND},
    {"ReverseSequence", Since(10), {2, 2}, kAll, BuildReverseSequence},
    {"Scatter", Since(9), {3, 3}, kAll, BuildScatterElements},
    {"ScatterElements", Since(11), {3, 3}, kAll, BuildScatterElements},
    {"ScatterND", Since(11), {3, 3}, kAll, BuildScatterND},
    {"TensorScatter", Since(24), {2, 3}, kStorable, BuildTensorScatter},
    {"TopK", {1, 9}, {1, 1}, kNumbers, BuildTopK, {.max_outputs = 2}},
    {"TopK", Since(10), {2, 2}, kNumbers, BuildTopK, {.known = Inputs(1), .max_outputs = 2}},
};

}  // namespace

std::span<const OpInfo> IndexingOps() { return kOps; }

}  // namespace subjit::ops
