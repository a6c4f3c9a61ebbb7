#include "compiler/fusion/trace_attention.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "compiler/builder/value.h"
#include "compiler/fusion/trace.h"
#include "compiler/kernel/attention.h"
#include "compiler/kernel/simplify.h"

namespace subjit::fusion {
namespace {

using kernel::AxisBit;
using kernel::AxisSet;
using kernel::Index;
using kernel::Kernel;
using kernel::NodeId;
using kernel::Op;

// The domain is [part, rows..., key, column, depths...].
class AttentionTracer {
 public:
  AttentionTracer(const ir::Function& function, ir::Id id, std::span<const ir::Id> results)
      : function_(function),
        operands_(function[id].operands),
        attention_(*function[id].As<ir::Attention>()),
        results_(results),
        key_(function[operands_[ir::Attention::kScores]].type.rank()) {}

  // Only a trace shows how many ScoreDots are read, and each of those needs an axis.
  TracedAttention Run(const std::vector<bool>& is_root) && {
    kernel::Dispatch dispatch;
    do {
      dots_ = read_dots_;
      dispatch = TraceOnce(is_root);
    } while (read_dots_ != dots_);
    if (scattered_.empty()) MoveRowsInside(dispatch.kernel);
    return {std::move(dispatch), std::move(scattered_)};
  }

 private:
  kernel::Dispatch TraceOnce(const std::vector<bool>& is_root) {
    Dims dims = Type(ir::Attention::kFirst).dims;
    dims.push_back(Type(ir::Attention::kScores).dims.back());
    dims.push_back(Type(ir::Attention::kValues).dims.back().value());
    for (const ir::Id dot : dots_)
      dims.push_back(function_[function_[dot].operands[0]].type.dims.back().value());
    const int rank = static_cast<int>(dims.size());
    return TraceAttentionLoops(
        function_, is_root, Domain(dims, ops::AxisRange(key_, rank), rank - key_),
        [&](Tracing& tracing, ir::Id dot, const std::vector<Index>& coordinates) {
          return TraceDot(tracing, dot, coordinates);
        },
        [&](Tracing& tracing) { Trace(tracing); });
  }

  const ir::Type& Type(ir::Attention::Operand operand) const {
    return function_[operands_[operand]].type;
  }

  // A position in `id`, whose axes are these dims of the domain.
  Position At(const Tracing& tracing, ir::Id id, const ir::Axes& dims) const {
    Position position = {.dims = function_[id].type.dims};
    for (const int dim : dims)
      position.coordinates.push_back(tracing.domain().point().coordinates[dim]);
    return position;
  }

  void Trace(Tracing& tracing) {
    scattered_.clear();
    read_dots_.clear();
    kernel::Builder& builder = tracing.builder();
    kernel::Node attend = {.op = Op::kAttend,
                           .dtype = function_[results_[0]].type.dtype,
                           .bits = static_cast<int64_t>(attention_.weights)};
    for (int i = 0; i < operands_.size(); ++i) {
      const ir::Id operand = operands_[i];
      if (i == ir::Attention::kValues) {
        ir::Axes dims = ops::AxisRange(1, function_[operand].type.rank() - 1);
        dims.insert(dims.end(), {key_, key_ + 1});
        attend.operands.push_back(ReadLines(tracing, operand, At(tracing, operand, dims)));
        continue;
      }
      const int first = ir::Attention::IsBound(i) ? 0 : 1;
      attend.operands.push_back(
          tracing.Read(operand, At(tracing, operand, ops::AxisRange(first, first + key_))));
    }
    attend.operands.push_back(
        builder.Constant(DType::kFloat32, std::bit_cast<uint32_t>(attention_.bias)));
    const NodeId sums = builder.Append(std::move(attend));

    ir::Axes dims = {0};
    for (const int axis : attention_.order) dims.push_back(axis + 1);
    for (const auto& [id, fn] : {std::pair(results_[1], Fn::kMax), {results_[2], Fn::kAdd}}) {
      const NodeId state = builder.Append({.op = Op::kRowState, .fn = fn, .operands = {sums}});
      tracing.Write(id, At(tracing, id, dims), state);
    }
    dims.push_back(key_ + 1);
    tracing.Write(results_[0], At(tracing, results_[0], dims), sums);
  }

  int KeyAxis(const Kernel& kernel) const {
    return kernel.rank() - 2 - static_cast<int>(dots_.size());
  }

  // Reads an operand whose last axis must be contiguous.
  NodeId ReadLines(Tracing& tracing, ir::Id id, const Position& position) {
    const NodeId read = tracing.Read(id, position);
    const Kernel& kernel = tracing.builder().kernel();
    const kernel::Node& node = kernel[read];
    const Dims& along = position.coordinates.back().strides;
    const auto axis =
        std::ranges::find_if(along, [](Dim step) { return step.Is(1); }) - along.begin();
    const auto moves_along_lines = [&](const Index::Term& term) {
      return AxesOf(kernel, term.node) >= AxisBit(KeyAxis(kernel));
    };
    if (node.op != Op::kLoad || node.guard != kernel::kNoNode || !node.index.strides[axis].Is(1) ||
        std::ranges::any_of(node.index.terms, moves_along_lines)) {
      scattered_.push_back(id);
    }
    return read;
  }

  NodeId TraceDot(Tracing& tracing, ir::Id id, const std::vector<Index>& coordinates) {
    const ir::Instruction& instruction = function_[id];
    const auto [batch_rank, scale] = *instruction.As<ir::ScoreDot>();
    kernel::Builder& builder = tracing.builder();
    const size_t dot = read_dots_.size();
    read_dots_.push_back(id);
    if (dot >= dots_.size() || dots_[dot] != id) return builder.Constant(instruction.type.dtype, 0);
    const size_t depth = key_ + 2 + dot;
    auto own = coordinates.begin() + batch_rank;
    std::array<NodeId, 2> sides = {};
    for (int side = 0; side < 2; ++side) {
      Position position = {function_[instruction.operands[side]].type.dims,
                           {coordinates.begin(), coordinates.begin() + batch_rank}};
      while (position.coordinates.size() + 1 < position.dims.size())
        position.coordinates.push_back(*own++);
      position.coordinates.push_back(tracing.domain().point().coordinates[depth]);
      sides[side] = ReadLines(tracing, instruction.operands[side], position);
    }
    if ((AxesOf(builder.kernel(), sides[0]) & AxisBit(KeyAxis(builder.kernel()))) != 0)
      std::swap(sides[0], sides[1]);
    const DType dtype = instruction.type.dtype;
    const NodeId sum = builder.Dot(sides[0], sides[1], dtype);
    if (scale == 1) return sum;
    return builder.Apply(Fn::kMul, dtype,
                         {sum, builder.Constant(dtype, std::bit_cast<uint32_t>(scale))});
  }

  // Rows with like ranges become neighbours. The parts of a row have unlike ones, and so stay
  // apart.
  void MoveRowsInside(Kernel& kernel) const {
    const kernel::Attention parts = AttentionOf(kernel);
    AxisSet batch = AxesOf(kernel, parts.value);
    for (const NodeId dot : parts.dots) batch |= AxesOf(kernel, kernel[dot].operands[1]);
    if (!Type(ir::Attention::kFirst).dims[0].Is(1)) batch |= AxisBit(0);
    const AxisSet ranged = AxesOf(kernel, parts.first) | AxesOf(kernel, parts.end);
    const auto group = [&](int axis) {
      if (axis >= parts.key_axis) return 3;
      if ((batch & AxisBit(axis)) != 0) return 0;
      return (ranged & AxisBit(axis)) != 0 ? 1 : 2;
    };
    ir::Axes order = ops::AxisRange(0, kernel.rank());
    std::ranges::sort(order, {}, [&](int axis) { return std::pair(group(axis), axis); });
    kernel.outer_rank = static_cast<int>(std::ranges::count(order, 0, group));
    kernel::PermuteAxes(kernel, order);
  }

  const ir::Function& function_;
  const std::span<const ir::Id> operands_;
  const ir::Attention& attention_;
  const std::span<const ir::Id> results_;
  const int key_;             // Its dim in the domain.
  std::vector<ir::Id> dots_;  // One for each depth axis.
  std::vector<ir::Id> read_dots_;
  std::vector<ir::Id> scattered_;
};

}  // namespace

TracedAttention TraceAttention(const ir::Function& function, const std::vector<bool>& is_root,
                               ir::Id id, std::span<const ir::Id> results) {
  TracedAttention traced = AttentionTracer(function, id, results).Run(is_root);
  traced.dispatch.sources.push_back(id);
  return traced;
}

}  // namespace subjit::fusion
