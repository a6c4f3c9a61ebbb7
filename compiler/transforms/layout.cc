#include "compiler/transforms/layout.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "compiler/builder/rewrite.h"

namespace subjit::transforms {
namespace {

using ops::Value;

constexpr int kMaxViewsFollowed = 6;

// Where a value's elements lie in the tensor that it is a view of.
struct Placement {
  Shape strides;
  Value base;
};

Placement Place(Value value, int depth = 0) {
  const auto* view = value.instruction().As<ir::View>();
  Shape dense = DenseStrides(TypicalShape(value.dims()));
  if ((view == nullptr && !value.instruction().Is<ir::Reshape>()) || depth == kMaxViewsFollowed) {
    return {std::move(dense), value};
  }
  const Placement inner = Place(value.operand(0), depth + 1);
  Shape strides(value.rank(), 0);
  if (view != nullptr) {
    for (const ir::View::Term& term : view->terms) {
      strides[term.result_axis] += std::abs(term.step.typical()) * inner.strides[term.operand_axis];
    }
    return {std::move(strides), inner.base};
  }
  // A step along an axis of a reshape moves as far as the same flat step does in its operand.
  const Shape steps = DenseStrides(TypicalShape(value.operand(0).dims()));
  for (int axis = 0; axis < value.rank(); ++axis) {
    const auto within =
        std::ranges::find_if(steps, [&](int64_t step) { return step <= dense[axis]; });
    if (within == steps.end()) continue;
    strides[axis] = dense[axis] / *within * inner.strides[within - steps.begin()];
  }
  return {std::move(strides), inner.base};
}

// The axes of `dims` from the largest stride to the smallest. Those of extent 1 stay where they
// are. A broadcast has no order of its own.
std::optional<ir::Axes> MemoryOrder(const Dims& dims, const Shape& strides) {
  ir::Axes moving;
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis].Is(1)) continue;
    if (strides[axis] == 0) return std::nullopt;
    moving.push_back(axis);
  }
  ir::Axes sorted = moving;
  std::ranges::sort(sorted, {}, [&](int axis) { return std::pair(-strides[axis], axis); });
  ir::Axes order = ops::AxisRange(0, static_cast<int>(dims.size()));
  for (int i = 0; i < moving.size(); ++i) order[moving[i]] = sorted[i];
  return order;
}

// A computed operand wins over a given one, since following it may fuse with its kernel.
std::optional<ir::Axes> LeadingOrder(absl::Span<const Value> operands) {
  std::optional<ir::Axes> leader;
  std::tuple<int64_t, bool> most = {0, false};
  for (Value operand : operands) {
    if (operand.size().typical() <= 1) continue;
    const Placement placement = Place(operand);
    const std::tuple weight = {std::min(operand.size().typical(), placement.base.size().typical()),
                               !placement.base.instruction().operands.empty()};
    if (weight <= most) continue;
    if (std::optional<ir::Axes> order = MemoryOrder(operand.dims(), placement.strides)) {
      leader = std::move(order);
      most = weight;
    }
  }
  return leader;
}

Dims Permuted(const Dims& dims, const ir::Axes& order) {
  Dims result;
  for (int axis : order) result.push_back(dims[axis]);
  return result;
}

int PositionOf(int axis, const ir::Axes& order) {
  return static_cast<int>(std::ranges::find(order, axis) - order.begin());
}

Value InMemoryOrder(ir::Builder& builder, const ir::Instruction& instruction,
                    absl::Span<const Value> operands) {
  const bool movable = instruction.Is<ir::Elementwise>() || instruction.Is<ir::Pad>() ||
                       instruction.Is<ir::Concat>() || instruction.Is<ir::Reduce>();
  const std::optional<ir::Axes> order = movable ? LeadingOrder(operands) : std::nullopt;
  if (!order || std::ranges::is_sorted(*order)) return builder.Copy(instruction, operands);

  absl::InlinedVector<Value, 4> permuted;
  for (Value operand : operands) {
    permuted.push_back(operand.rank() == 0 ? operand : Transpose(operand, *order));
  }
  ir::Primitive primitive = instruction.primitive;
  ir::Axes result_order = *order;
  if (auto* pad = std::get_if<ir::Pad>(&primitive)) {
    pad->before = Permuted(pad->before, *order);
  } else if (auto* concat = std::get_if<ir::Concat>(&primitive)) {
    concat->axis = PositionOf(concat->axis, *order);
  } else if (auto* reduce = std::get_if<ir::Reduce>(&primitive)) {
    result_order.clear();
    for (int axis : *order) {
      const auto after = std::ranges::lower_bound(reduce->axes, axis);
      if (after != reduce->axes.end() && *after == axis) continue;
      result_order.push_back(axis - static_cast<int>(after - reduce->axes.begin()));
    }
    for (int& axis : reduce->axes) axis = PositionOf(axis, *order);
    std::ranges::sort(reduce->axes);
  }
  const ir::Type type = {instruction.type.dtype, Permuted(instruction.type.dims, result_order)};
  ir::Axes back;
  for (int axis = 0; axis < type.rank(); ++axis) back.push_back(PositionOf(axis, result_order));
  return Transpose(builder.Add(std::move(primitive), permuted, type), back);
}

}  // namespace

absl::StatusOr<ir::Function> FollowLayouts(const ir::Function& function) {
  // A Pad that a Dot reads is a copy anyway, so it keeps the order that suits the Dot.
  std::vector<bool> feeds_dot(function.size());
  for (ir::Id id = function.size() - 1; id >= 0; --id) {
    const ir::Instruction& user = function[id];
    if (!user.Is<ir::Dot>() && !(feeds_dot[id] && user.Is<ir::View>())) continue;
    for (ir::Id operand : user.operands) feeds_dot[operand] = true;
  }
  return ir::Rewrite(function, [&](ir::Builder& builder, const ir::Instruction& instruction,
                                   absl::Span<const Value> operands) {
    const bool stays =
        instruction.Is<ir::Pad>() && feeds_dot[&instruction - function.instructions.data()];
    return stays ? builder.Copy(instruction, operands)
                 : InMemoryOrder(builder, instruction, operands);
  });
}

}  // namespace subjit::transforms
