// Elementwise functions and changes of layout.

#include "compiler/builder/value.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "compiler/builder/builder.h"
#include "support/overloaded.h"

namespace subjit::ops {
namespace {

bool HasAxis(Value x, int axis) { return axis >= 0 && axis < x.rank(); }

Value NoSuchAxis(Value x, int axis) {
  return x.builder().Invalid(Describe(x), " has no axis ", axis);
}

// The view that keeps `x` as it is. Term i is that of axis i.
ir::View WholeView(Value x) {
  ir::View view{.offsets = Dims(x.rank(), 0)};
  for (int axis = 0; axis < x.rank(); ++axis) view.terms.push_back({axis, axis, 1});
  return view;
}

// Within one group of a reshape, whose dims multiply to `size`: what the operand says of them.
void RefineGroup(std::span<Dim> dims, Dim size) {
  if (!size.varies()) {
    for (Dim& dim : dims) dim = Unify(dim, dim.example());
  } else if (std::ranges::count_if(dims, &Dim::varies) == 1) {
    Dim& dim = *std::ranges::find_if(dims, &Dim::varies);
    Dim others = 1;
    for (const Dim other : dims) others *= other.varies() ? 1 : other;
    dim = Unify(dim, FloorDiv(size, others));
  }
}

// Splits a reshape between equal, positive sizes into its smallest groups, and refines each.
void RefineReshape(const Dims& from, Dims& to) {
  size_t i = 0;
  for (size_t j = 0; j < to.size();) {
    const size_t first = j;
    Dim wanted = to[j++];
    Dim size = 1;
    while (!Same(size, wanted) && (i < from.size() || j < to.size())) {
      if (i < from.size() && size.example() <= wanted.example()) {
        size *= from[i++];
      } else {
        wanted *= to[j++];
      }
    }
    RefineGroup(std::span(to).subspan(first, j - first), size);
  }
}

}  // namespace

Value Value::operand(int position) const { return (*builder_)[instruction_->operands[position]]; }

Value Operand::Beside(Value peer) const {
  return std::visit(
      Overloaded{[](Value value) { return value; },
                 [&](Dim number) { return peer.builder().Integer(number, peer.dtype()); },
                 [&](double number) { return peer.builder().Scalar(peer.dtype(), number); }},
      content_);
}

std::string Describe(Value x) { return FormatType(x.dtype(), ExampleShape(x.dims())); }

std::string Describe(const Dims& dims) {
  return absl::StrCat("[", absl::StrJoin(ExampleShape(dims), ","), "]");
}

Value Apply(Fn fn, absl::Span<const Operand> operands) {
  Value peer;  // The last Value, which is no condition.
  for (const Operand& operand : operands) {
    if (operand.value() != nullptr) peer = *operand.value();
  }
  absl::InlinedVector<Value, 3> values;
  Dims dims = peer.dims();
  for (const Operand& operand : operands) {
    const Value value = values.emplace_back(operand.Beside(peer));
    std::optional<Dims> joined = BroadcastDims(dims, value.dims());
    if (!joined) {
      return peer.builder().Invalid("the shapes ", Describe(value.dims()), " and ", Describe(dims),
                                    " do not broadcast together");
    }
    dims = *std::move(joined);
  }
  for (Value& value : values) value = Broadcast(value, dims);
  const DType dtype = IsComparison(fn) ? DType::kBool : peer.dtype();
  return peer.builder().Add(ir::Elementwise{fn}, values, {dtype, std::move(dims)});
}

Value operator+(Operand a, Operand b) { return Apply(Fn::kAdd, {a, b}); }
Value operator-(Operand a, Operand b) { return Apply(Fn::kSub, {a, b}); }
Value operator*(Operand a, Operand b) { return Apply(Fn::kMul, {a, b}); }
Value operator/(Operand a, Operand b) { return Apply(Fn::kDiv, {a, b}); }
Value operator%(Operand a, Operand b) { return Apply(Fn::kRem, {a, b}); }
Value operator&(Operand a, Operand b) { return Apply(Fn::kAnd, {a, b}); }
Value operator|(Operand a, Operand b) { return Apply(Fn::kOr, {a, b}); }
Value operator^(Operand a, Operand b) { return Apply(Fn::kXor, {a, b}); }
Value operator<(Operand a, Operand b) { return Apply(Fn::kLess, {a, b}); }
Value operator<=(Operand a, Operand b) { return Apply(Fn::kLessEqual, {a, b}); }
Value operator>(Operand a, Operand b) { return Apply(Fn::kLess, {b, a}); }
Value operator>=(Operand a, Operand b) { return Apply(Fn::kLessEqual, {b, a}); }

Value Cast(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return x.builder().Add(ir::Elementwise{Fn::kCast}, {x}, {dtype, x.dims()});
}

Value Bitcast(Value x, DType dtype) {
  return x.builder().Add(ir::Elementwise{Fn::kBitcast}, {x}, {dtype, x.dims()});
}

std::optional<Dims> BroadcastDims(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims dims = a.size() < b.size() ? b : a;
  Dim* dim = dims.end() - shorter.size();
  for (Dim other : shorter) {
    if (IsOne(*dim)) {
      *dim = IsOne(other) ? 1 : other;
    } else if (!IsOne(other)) {
      if (*dim != other) return std::nullopt;
      *dim = Unify(*dim, other);
    }
    ++dim;
  }
  return dims;
}

Value Broadcast(Value x, const Dims& dims) {
  if (Same(x.dims(), dims)) return x;
  const int rank = static_cast<int>(dims.size());
  return Broadcast(x, dims, AxisRange(rank - x.rank(), rank));
}

Value Broadcast(Value x, const Dims& dims, const ir::Axes& axes) {
  const auto fail = [&] {
    return x.builder().Invalid(Describe(x), " does not broadcast to ", Describe(dims));
  };
  if (axes.size() != x.rank()) return fail();
  ir::View view{.offsets = Dims(x.rank(), 0)};
  Dims result = dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int target = axes[axis];
    if (target < 0 || target >= dims.size()) return fail();
    if (x.dim(axis).Is(1)) continue;
    if (x.dim(axis) != dims[target]) return fail();
    result[target] = Unify(dims[target], x.dim(axis));
    view.terms.push_back({target, axis, 1});
  }
  return View(x, std::move(view), std::move(result));
}

Value Transpose(Value x, const ir::Axes& permutation) {
  if (permutation.size() != x.rank() ||
      !std::ranges::is_permutation(permutation, AxisRange(0, x.rank()))) {
    return x.builder().Invalid("[", absl::StrJoin(permutation, ","),
                               "] is not a permutation of the axes of ", Describe(x));
  }
  ir::View view = WholeView(x);
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    view.terms[axis].operand_axis = permutation[axis];
    dims.push_back(x.dim(permutation[axis]));
  }
  return View(x, std::move(view), std::move(dims));
}

Value MoveAxis(Value x, int from, int to) {
  if (!HasAxis(x, from)) return NoSuchAxis(x, from);
  if (!HasAxis(x, to)) return NoSuchAxis(x, to);
  ir::Axes permutation = AxisRange(0, x.rank());
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return Transpose(x, permutation);
}

Value Reshape(Value x, Dims dims) {
  if (std::ranges::all_of(dims, [](Dim dim) { return dim > 0; }) && Product(dims) == x.size()) {
    RefineReshape(x.dims(), dims);
  }
  return x.builder().Add(ir::Reshape{}, {x}, {x.dtype(), std::move(dims)});
}

Value Unsqueeze(Value x, int axis) {
  if (axis < 0 || axis > x.rank()) return NoSuchAxis(x, axis);
  Dims dims = x.dims();
  dims.insert(dims.begin() + axis, 1);
  return Reshape(x, std::move(dims));
}

Value Squeeze(Value x, int axis) {
  if (!HasAxis(x, axis)) return NoSuchAxis(x, axis);
  Dims dims = x.dims();
  dims.erase(dims.begin() + axis);
  return Reshape(x, std::move(dims));
}

Value Slice(Value x, int axis, Dim start, Dim count, Dim step) {
  if (!HasAxis(x, axis)) return NoSuchAxis(x, axis);
  ir::View view = WholeView(x);
  view.offsets[axis] = start;
  view.terms[axis].step = step;
  Dims dims = x.dims();
  dims[axis] = count;
  return View(x, std::move(view), std::move(dims));
}

Value Reverse(Value x, int axis) { return Slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1); }

Value Window(Value x, int axis, Dim count, Dim size, Dim stride, Dim dilation) {
  if (!HasAxis(x, axis)) return NoSuchAxis(x, axis);
  ir::View view = WholeView(x);
  view.terms[axis].step = stride;
  view.terms.push_back({x.rank(), axis, dilation});
  Dims dims = x.dims();
  dims[axis] = count;
  dims.push_back(size);
  return View(x, std::move(view), std::move(dims));
}

Value View(Value x, ir::View view, Dims dims) {
  return x.builder().Add(std::move(view), {x}, {x.dtype(), std::move(dims)});
}

Value Pad(Value x, const Dims& before, const Dims& after, Operand fill) {
  if (before.size() != x.rank() || after.size() != x.rank()) {
    return x.builder().Invalid("padding needs two amounts for each axis of ", Describe(x));
  }
  const auto positive_part = [](Dim amount) { return amount < 0 ? Dim(0) : amount; };
  Value cropped = x;
  ir::Pad pad;
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    dims.push_back(x.dim(axis) + before[axis] + after[axis]);
    pad.before.push_back(positive_part(before[axis]));
    if (before[axis] >= 0 && after[axis] >= 0) continue;
    const Dim start = before[axis] < 0 ? -before[axis] : 0;
    const Dim count = x.dim(axis) - start + (after[axis] < 0 ? after[axis] : 0);
    cropped = Slice(cropped, axis, start, positive_part(count));
    if (count <= 0) pad.before.back() = 0;
  }
  return x.builder().Add(std::move(pad), {cropped, fill.Beside(x)}, {x.dtype(), std::move(dims)});
}

Value PadAxis(Value x, int axis, Dim before, Dim after, Operand fill) {
  if (!HasAxis(x, axis)) return NoSuchAxis(x, axis);
  Dims all_before(x.rank(), 0);
  Dims all_after(x.rank(), 0);
  all_before[axis] = before;
  all_after[axis] = after;
  return Pad(x, all_before, all_after, fill);
}

Value Concat(absl::Span<const Value> pieces, int axis) {
  const Value first = pieces[0];
  if (!HasAxis(first, axis)) return NoSuchAxis(first, axis);
  Dims dims = first.dims();
  for (Value piece : pieces.subspan(1)) {
    for (int i = 0; i < first.rank(); ++i) {
      dims[i] = i == axis ? dims[i] + piece.dim(i) : Unify(dims[i], piece.dim(i));
    }
  }
  return first.builder().Add(ir::Concat{axis}, pieces, {first.dtype(), std::move(dims)});
}

}  // namespace subjit::ops
