#include "compiler/transforms/shard/factors.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "compiler/builder/value.h"

namespace subjit::shard {
namespace {

using ops::AxisRange;

// The axis of the result that goes through all of the operand's axis in order, and through no
// other.
std::optional<int> AxisAbove(const ir::View& view, int axis, const Dims& from, const Dims& to) {
  using Term = ir::View::Term;
  const auto* term = std::ranges::find(view.terms, axis, &Term::operand_axis);
  const bool is_plain =
      std::ranges::count(view.terms, axis, &Term::operand_axis) == 1 &&
      std::ranges::count(view.terms, term->result_axis, &Term::result_axis) == 1 &&
      Same(term->step, 1) && Same(from[axis], to[term->result_axis]);
  return is_plain ? std::optional(term->result_axis) : std::nullopt;
}

class Labeler {
 public:
  Labeler(const ir::Function& function, ir::Id id)
      : function_(function), id_(id), instruction_(function[id]), rank_(instruction_.type.rank()) {
    factors_.result.assign(rank_, kNoLabel);
    for (const ir::Id x : instruction_.operands)
      factors_.operands.emplace_back(function[x].type.rank(), kNoLabel);
  }

  Factors Run() && {
    std::visit(*this, instruction_.primitive);
    return std::move(factors_);
  }

  void operator()(const ir::Elementwise& /*fn*/) { KeepAxes(); }
  void operator()(const ir::Concat& concat) { KeepAxes(concat.axis); }
  void operator()(const ir::Scan& scan) { KeepAxes(scan.axis); }
  void operator()(const ir::Sort& /*sort*/) { KeepAxes(rank_ - 1); }

  void operator()(const ir::Pad& /*pad*/) {
    for (int axis = 0; axis < rank_; ++axis) {
      if (Same(dims(0)[axis], instruction_.type.dims[axis]))
        factors_.result[axis] = factors_.operands[0][axis] = axis;
    }
  }

  void operator()(const ir::View& view) {
    for (int axis = 0; axis < rank_; ++axis) {
      if (std::ranges::count(view.terms, axis, &ir::View::Term::result_axis) == 0)
        factors_.result[axis] = axis;
    }
    for (int axis = 0; axis < dims(0).size(); ++axis) {
      if (const std::optional<int> above = AxisAbove(view, axis, dims(0), instruction_.type.dims))
        factors_.result[*above] = factors_.operands[0][axis] = *above;
    }
  }

  void operator()(const ir::Reduce& reduce) {
    factors_.result = factors_.operands[0] = AxisRange(0, static_cast<int>(dims(0).size()));
    for (const int axis : reduce.axes)
      factors_.result.erase(std::ranges::find(factors_.result, axis));
  }

  void operator()(const ir::Dot& dot) {
    const int left = static_cast<int>(dims(0).size());
    const int end_of_m = left - dot.contracted_rank;
    factors_.operands[0] = AxisRange(0, left);
    for (int axis = 0; int& label : factors_.operands[1]) {
      label = axis < dot.batch_rank ? axis : axis - dot.batch_rank + end_of_m;
      ++axis;
    }
    for (int axis = 0; axis < rank_; ++axis)
      factors_.result[axis] = axis < end_of_m ? axis : axis + dot.contracted_rank;
  }

  void operator()(const ir::Convolution& convolution) {
    enum : uint8_t { kBatch, kChannels, kFilters };
    using enum ir::Convolution::Direction;
    ir::Axes* input = &factors_.operands.front();
    ir::Axes* weight = &factors_.operands.back();
    ir::Axes* output = &factors_.result;
    if (convolution.direction == kBackwardData) std::swap(input, output);
    if (convolution.direction == kBackwardWeight) std::swap(weight, output);
    (*input)[0] = (*output)[0] = kBatch;
    if (convolution.groups > 1) return;
    (*input)[1] = (*weight)[1] = kChannels;
    (*output)[1] = (*weight)[0] = kFilters;
  }

  void operator()(const ir::Gather& /*gather*/) {
    factors_.result = AxisRange(0, rank_);
    std::ranges::fill(factors_.operands, factors_.result);
    factors_.operands[0] = IndexedAxes(rank_);
  }

  // Updates that meet are made in order, which only a sum may give up.
  void operator()(const ir::Scatter& scatter) {
    const int rank = static_cast<int>(dims(1).size());
    factors_.result = IndexedAxes(rank);
    ir::Axes updates = AxisRange(0, rank);
    for (int& label : updates) {
      if (scatter.combine != Fn::kAdd && std::ranges::count(factors_.result, label) == 0)
        label = kNoLabel;
    }
    std::ranges::fill(factors_.operands, updates);
    factors_.operands[0] = factors_.result;
  }

  void operator()(const auto& /*other*/) {}

 private:
  const Dims& dims(int operand) const {
    return function_[instruction_.operands[operand]].type.dims;
  }

  void KeepAxes(int but = -1) {
    factors_.result = AxisRange(0, rank_);
    if (but >= 0) factors_.result[but] = kNoLabel;
    std::ranges::fill(factors_.operands, factors_.result);
  }

  ir::Axes IndexedAxes(int rank_of_indices) {
    factors_.first_indexed = rank_of_indices;
    ir::Axes labels;
    for (int axis = 0; axis < dims(0).size(); ++axis) {
      const std::optional<int> carried = CarriedAxis(function_, id_, axis);
      const bool is_first = carried && std::ranges::count(labels, *carried) == 0;
      labels.push_back(is_first ? *carried : rank_of_indices + axis);
    }
    return labels;
  }

  const ir::Function& function_;
  const ir::Id id_;
  const ir::Instruction& instruction_;
  const int rank_;
  Factors factors_;
};

}  // namespace

Factors FactorsOf(const ir::Function& function, ir::Id id) { return Labeler(function, id).Run(); }

std::optional<int> CarriedAxis(const ir::Function& function, ir::Id id, int axis) {
  const auto& operands = function[id].operands;
  const Dims& indexed = function[operands[0]].type.dims;
  const ir::Instruction& index = function[operands[operands.size() - indexed.size() + axis]];
  const auto* view = index.As<ir::View>();
  const ir::Instruction& beneath = view != nullptr ? function[index.operands[0]] : index;
  if (!beneath.Is<ir::Iota>() || !Same(beneath.type.dims[0], indexed[axis])) return std::nullopt;
  return view != nullptr ? AxisAbove(*view, 0, beneath.type.dims, index.type.dims) : 0;
}

}  // namespace subjit::shard
