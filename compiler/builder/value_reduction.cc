// Reductions and contractions.

#include <algorithm>
#include <limits>
#include <utility>

#include "compiler/builder/builder.h"
#include "compiler/builder/value.h"

namespace subjit::ops {
namespace {

bool Contains(const ir::Axes& list, int item) { return std::ranges::count(list, item) > 0; }

int PositionOf(const ir::Axes& list, int item) {
  return static_cast<int>(std::ranges::find(list, item) - list.begin());
}

ir::Axes Join(ir::Axes a, const ir::Axes& b, const ir::Axes& c) {
  a.insert(a.end(), b.begin(), b.end());
  a.insert(a.end(), c.begin(), c.end());
  return a;
}

// Drops the axes that only broadcast against `other`.
void DropBroadcastAxes(Labeled& x, const Labeled& other) {
  for (int axis = x.value.rank(); axis-- > 0;) {
    const int position = PositionOf(other.labels, x.labels[axis]);
    if (x.value.dim(axis).Is(1) && !other.value.dim(position).Is(1)) {
      x.value = Squeeze(x.value, axis);
      x.labels.erase(x.labels.begin() + axis);
    }
  }
}

}  // namespace

ir::Axes AxisRange(int first, int last) {
  ir::Axes axes;
  for (int axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

Value Reduce(Fn combine, Value x, ir::Axes axes, bool keep_dims) {
  std::ranges::sort(axes);
  Dims dims;
  Dims kept_dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_reduced = Contains(axes, axis);
    if (!is_reduced) dims.push_back(x.dim(axis));
    kept_dims.push_back(is_reduced ? 1 : x.dim(axis));
  }
  const Value result =
      x.builder().Add(ir::Reduce{combine, std::move(axes)}, {x}, {x.dtype(), std::move(dims)});
  return keep_dims ? Reshape(result, std::move(kept_dims)) : result;
}

Value Sum(Value x, const ir::Axes& axes, bool keep_dims) {
  return Reduce(Fn::kAdd, x, axes, keep_dims);
}

Value Mean(Value x, const ir::Axes& axes, bool keep_dims) {
  Dim count = 1;
  for (int axis : axes) count *= x.dim(axis);
  const Value wide =
      IsInteger(x.dtype()) && SizeOf(x.dtype()) < 8 ? Cast(x, DType::kInt64) : Widen(x);
  return Cast(Sum(wide, axes, keep_dims) / count, x.dtype());
}

Value ArgReduce(Fn combine, Value x, int axis, bool keep_dims, bool last) {
  if (x.dim(axis) == 0) return x.builder().Invalid("axis ", axis, " of ", Describe(x), " is empty");
  Value is_extreme = Equal(x, Reduce(combine, x, {axis}, kKeepDims));
  if (IsFloat(x.dtype())) is_extreme = is_extreme | IsNan(x);
  const Value positions = x.builder().Positions(x.dim(axis), axis, x.rank());
  const int64_t never_chosen = last ? 0 : std::numeric_limits<int64_t>::max();
  return Reduce(last ? Fn::kMax : Fn::kMin, Select(is_extreme, positions, never_chosen), {axis},
                keep_dims);
}

Value Softmax(Value x, const ir::Axes& axes) {
  const Value wide = Widen(x);
  const Value e = Exp(wide - Reduce(Fn::kMax, wide, axes, kKeepDims));
  return Cast(e * (1 / Sum(e, axes, kKeepDims)), x.dtype());
}

Value LogSoftmax(Value x, const ir::Axes& axes) {
  const Value wide = Widen(x);
  const Value shifted = wide - Reduce(Fn::kMax, wide, axes, kKeepDims);
  return Cast(shifted - Log(Sum(Exp(shifted), axes, kKeepDims)), x.dtype());
}

Value Scan(Fn combine, Value x, int axis) {
  return x.builder().Add(ir::Scan{combine, axis}, {x}, x.type());
}

Value Sort(Value x, Dim count, bool descending) {
  Dims dims = x.dims();
  if (!dims.empty()) dims.back() = count;
  return x.builder().Add(ir::Sort{descending}, {x}, {DType::kInt64, std::move(dims)});
}

Value Dot(Value a, Value b, int batch_rank, int contracted_rank) {
  Dims dims;
  for (int axis = 0; axis < a.rank() - contracted_rank; ++axis) {
    dims.push_back(axis < batch_rank ? Unify(a.dim(axis), b.dim(axis)) : a.dim(axis));
  }
  for (int axis = batch_rank + contracted_rank; axis < b.rank(); ++axis)
    dims.push_back(b.dim(axis));
  if (a.dtype() != b.dtype()) {
    return a.builder().Invalid("the operands must have one dtype (from ", Describe(a), ", ",
                               Describe(b), ")");
  }
  return a.builder().Add(ir::Dot{batch_rank, contracted_rank, ComputeType(a.dtype())}, {a, b},
                         {a.dtype(), std::move(dims)});
}

Value Arrange(const Labeled& x, const ir::Axes& labels) {
  ir::Axes summed;
  ir::Axes kept;
  for (int axis = 0; axis < x.labels.size(); ++axis) {
    if (Contains(labels, x.labels[axis])) {
      kept.push_back(x.labels[axis]);
    } else {
      summed.push_back(axis);
    }
  }
  ir::Axes permutation;
  for (int label : labels) permutation.push_back(PositionOf(kept, label));
  return Transpose(summed.empty() ? x.value : Sum(x.value, summed), permutation);
}

Labeled Contract(Labeled a, Labeled b, const ir::Axes& kept) {
  if (!a.value.builder().ok()) return a;
  DropBroadcastAxes(a, b);
  DropBroadcastAxes(b, a);
  ir::Axes batch;
  ir::Axes m;
  ir::Axes k;
  ir::Axes n;
  for (int label : a.labels) {
    if (Contains(b.labels, label)) {
      (Contains(kept, label) ? batch : k).push_back(label);
    } else if (Contains(kept, label)) {
      m.push_back(label);
    }
  }
  for (int label : b.labels) {
    if (Contains(kept, label) && !Contains(a.labels, label)) n.push_back(label);
  }
  const Value left = Arrange(a, Join(batch, m, k));
  const Value right = Arrange(b, Join(batch, k, n));
  const int batch_rank = static_cast<int>(batch.size());
  if (!k.empty()) {
    return {Dot(left, right, batch_rank, static_cast<int>(k.size())), Join(batch, m, n)};
  }
  // Nothing is summed, so it is an outer product.
  Dims dims = left.dims();
  ir::Axes right_axes = AxisRange(0, batch_rank);
  for (int axis = batch_rank; axis < right.rank(); ++axis) {
    right_axes.push_back(static_cast<int>(dims.size()));
    dims.push_back(right.dim(axis));
  }
  return {Broadcast(left, dims, AxisRange(0, left.rank())) * Broadcast(right, dims, right_axes),
          Join(batch, m, n)};
}

Value MatMul(Value a, Value b) {
  const auto batch_dims = [](Value x) {
    return Dims(x.dims().begin(), x.dims().end() - std::min(x.rank(), 2));
  };
  const std::optional<Dims> batch = BroadcastDims(batch_dims(a), batch_dims(b));
  if (a.rank() == 0 || b.rank() == 0 || a.dim(-1) != b.dim(std::max(b.rank() - 2, 0)) || !batch) {
    return a.builder().Invalid(Describe(a), " and ", Describe(b), " cannot be multiplied: ",
                               batch ? "the inner dimensions must exist and be equal"
                                     : "the batch dimensions do not broadcast");
  }
  if (b.rank() <= 2) return Dot(a, b);

  // The batch axes are labelled by their place in the result.
  const int m = static_cast<int>(batch->size());
  const int n = m + 1;
  const int k = m + 2;
  Labeled left{a, {k}};
  ir::Axes result = AxisRange(0, n + 1);
  if (a.rank() > 1) {
    left.labels = Join(AxisRange(m + 2 - a.rank(), m), {m}, {k});
  } else {
    result.erase(result.begin() + m);
  }
  const Labeled right{b, Join(AxisRange(m + 2 - b.rank(), m), {k}, {n})};
  return Arrange(Contract(left, right, result), result);
}

Value Convolution(Value a, Value b, ir::Convolution convolution, Dims dims) {
  return a.builder().Add(std::move(convolution), {a, b}, {a.dtype(), std::move(dims)});
}

}  // namespace subjit::ops
