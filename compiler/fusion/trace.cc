#include "compiler/fusion/trace.h"

#include <algorithm>
#include <bit>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/builder/value.h"
#include "compiler/fusion/domain.h"
#include "compiler/fusion/roots.h"
#include "compiler/ir/index_fault.h"
#include "compiler/kernel/analysis.h"
#include "compiler/kernel/builder.h"
#include "compiler/kernel/simplify.h"
#include "support/overloaded.h"

namespace subjit::fusion {
namespace {

using kernel::Index;
using kernel::Kind;
using kernel::kNoNode;
using kernel::NodeId;
using kernel::Op;

// The pieces of a longer Concat get their offsets as parameters, and so can share a kernel.
constexpr int kMaxPiecesWithBakedOffsets = 4;

// The most copies of a kernel's body.
constexpr int kMaxCopies = 4;

// One attempt at a kernel, over the present axes of a domain.
class Tracer final : public Tracing {
 public:
  Tracer(const ir::Function& function, const std::vector<bool>& is_root, Domain& domain, Kind kind)
      : function_(function), is_root_(is_root), domain_(domain), builder_(domain.Begin(kind)) {}

  Traced Finish() && {
    if (failed()) return {.obstacle = obstacle_};
    return {{{std::move(builder_).Finish(), std::move(buffers_), std::move(sources_)}}};
  }

  kernel::Builder& builder() override { return builder_; }
  const Domain& domain() const override { return domain_; }
  NodeId Read(ir::Id id, const Position& position) override { return Read(id, position, kNoNode); }
  void Write(ir::Id id, const Position& position, NodeId value) override {
    sources_.push_back(id);
    builder_.Store(Buffer(id, /*written=*/true), position.Flat(builder_), value);
  }

  void set_score_dot(const ScoreDotTracer& score_dot) { score_dot_ = &score_dot; }

  void AddMembers(std::span<const ir::Id> members) {
    may_unroll_ = kind() == Kind::kMap;
    for (int copy = 0; !domain_.stale() && !failed() && copy < domain_.copies(); ++copy) {
      if (copy > 0) domain_.VisitCopy(builder_, copy);
      for (ir::Id id : members) AddMember(id);
    }
  }

  // Copies `piece`, over which the domain runs, into `root` at `offset` along `axis`.
  void AddPiece(ir::Id root, ir::Id piece, int axis, Dim offset) {
    sources_.push_back(root);
    Position target = {function_[root].type.dims, domain_.point().coordinates};
    if (!offset.Is(0)) target.coordinates[axis].offset += offset;
    const NodeId value = Read(piece, domain_.point(), kNoNode);
    builder_.Store(Buffer(root, /*written=*/true), target.Flat(builder_), value);
  }

  // Returns the axes along which no two updates can meet.
  kernel::AxisSet AddUpdates(ir::Id root) {
    sources_.push_back(root);
    const ir::Instruction& scatter = function_[root];
    NodeId valid = kNoNode;
    const Position target = CheckedPosition(scatter, 2, domain_.point(), kNoNode, &valid);
    const NodeId value = Read(scatter.operands[1], domain_.point(), kNoNode);
    builder_.Store(Buffer(root, /*written=*/true), target.Flat(builder_), value,
                   scatter.As<ir::Scatter>()->combine, valid);
    kernel::AxisSet distinct = 0;
    for (const Index& coordinate : target.coordinates) distinct |= AxesDeterminedBy(coordinate);
    return distinct;
  }

 private:
  struct Member {
    Index flat;
    NodeId value = kNoNode;
  };

  Kind kind() const { return builder_.kernel().kind; }

  void AddMember(ir::Id id) {
    const ir::Instruction& instruction = function_[id];
    const Dim size = instruction.type.size();
    const bool outer = Same(size, Product(domain_.outer_point().dims));
    // A contraction's epilogue has no inner axes to run over.
    if (!outer && (!Same(size, Product(domain_.point().dims)) || kind() == Kind::kContraction)) {
      Fail(instruction.type.dtype, "its size does not match the kernel's loops");
    }
    if (failed()) return;
    const Position& position =
        outer && kind() != Kind::kSerial ? domain_.outer_point() : domain_.point();
    Index flat = position.Flat(builder_);
    const NodeId value = Compute(id, position, kNoNode);
    if (failed()) return;
    builder_.Store(Buffer(id, /*written=*/true), flat, value);
    members_[id] = {std::move(flat), ForReaders(id, value)};
  }

  bool failed() const { return obstacle_ != nullptr; }

  NodeId Fail(DType dtype, const char* obstacle) {
    if (!failed()) obstacle_ = obstacle;
    return builder_.Constant(dtype, 0);
  }

  int Buffer(ir::Id id, bool written) {
    const auto found = std::ranges::find(buffers_, id);
    if (found != buffers_.end()) return static_cast<int>(found - buffers_.begin());
    buffers_.push_back(id);
    const DType dtype = id == kStatusBuffer ? DType::kInt32 : function_[id].type.dtype;
    return builder_.AddBuffer({.dtype = dtype, .written = written});
  }

  // The axes that `coordinate` moves along, if its value gives away the position on all of them.
  kernel::AxisSet AxesDeterminedBy(const Index& coordinate) const {
    if (!coordinate.terms.empty()) return 0;
    kernel::AxisSet axes = 0;
    Dim reach = 0;
    for (int axis = builder_.kernel().rank() - 1; axis >= 0; --axis) {
      const Dim step = coordinate.strides[axis];
      if (step.Is(0)) continue;
      const Dim stride = step < 0 ? -step : step;
      if (!AtMost(reach + 1, stride)) return 0;
      reach += stride * (builder_.kernel().extents[axis] - 1);
      axes |= kernel::AxisBit(axis);
    }
    return axes;
  }

  // The value of `id` at `position`, which is in bounds wherever `guard` holds.
  NodeId Read(ir::Id id, const Position& position, NodeId guard) {
    const Index flat = position.Flat(builder_);
    if (const auto member = members_.find(id); member != members_.end()) {
      if (flat == member->second.flat) return member->second.value;
      return Fail(function_[id].type.dtype, "it reads an element that another iteration computes");
    }
    if (is_root_[id]) return Load(id, flat, guard);
    std::string key = Encode(id, guard, flat);
    if (const auto known = traced_.find(key); known != traced_.end()) return known->second;
    const NodeId value = ForReaders(id, Compute(id, position, guard));
    traced_.emplace(std::move(key), value);
    return value;
  }

  NodeId ForReaders(ir::Id id, NodeId value) {
    if (function_[id].rounding != ir::Rounding::kForReaders) return value;
    return builder_.Apply(Fn::kCast, function_[id].type.dtype, {value});
  }

  NodeId Load(ir::Id id, const Index& flat, NodeId guard) {
    if (guard != kNoNode && builder_.RangeOf(flat).Within(function_[id].type.size())) {
      guard = kNoNode;
    }
    return builder_.Load(Buffer(id, /*written=*/false), flat, guard);
  }

  NodeId Compute(ir::Id id, const Position& position, NodeId guard) {
    const ir::Instruction& instruction = function_[id];
    const DType dtype = instruction.type.dtype;
    const auto& operands = instruction.operands;
    // Equal layers share the broadcast of a number, which is named after the first of them.
    if (!operands.empty() &&
        !(instruction.Is<ir::View>() && function_[operands[0]].Is<ir::Literal>()))
      sources_.push_back(id);
    auto coordinates = [&] {
      return domain_.Coordinates(builder_, position, instruction.type.dims);
    };
    auto load = [&] { return Load(id, position.Flat(builder_), guard); };
    return std::visit(
        Overloaded{
            [&](const ir::Parameter&) { return load(); },
            [&](const ir::Literal& literal) {
              if (IsSplat(literal)) return builder_.Constant(dtype, ScalarBits(literal));
              return literal.is_symbolic() ? ChooseSize(literal, position) : load();
            },
            [&](const ir::Iota&) { return builder_.Value(position.Flat(builder_)); },
            [&](const ir::Elementwise& elementwise) {
              absl::InlinedVector<NodeId, 4> values;
              for (ir::Id operand : operands) values.push_back(Read(operand, position, guard));
              return builder_.Apply(elementwise.fn, dtype, values);
            },
            [&](const ir::View& view) {
              return ComputeView(view, operands[0], coordinates(), guard);
            },
            [&](const ir::Reshape&) { return Read(operands[0], position, guard); },
            [&](const ir::Pad& pad) {
              const NodeId fill = Read(operands[1], {}, kNoNode);
              return Overlay(operands[0], pad.before, coordinates(), fill, guard);
            },
            [&](const ir::Concat& concat) {
              return ComputeConcat(instruction, concat.axis, coordinates(), guard);
            },
            [&](const ir::Gather&) {
              return Read(operands[0], CheckedPosition(instruction, 1, position, guard), guard);
            },
            [&](const ir::Reduce& reduce) { return ComputeReduce(instruction, reduce); },
            [&](const ir::Scan& scan) {
              return builder_.Accumulate(Op::kScan, scan.combine,
                                         Read(operands[0], position, guard));
            },
            [&](const ir::Dot& dot) { return ComputeDot(instruction, dot); },
            [&](const ir::ScoreDot&) { return (*score_dot_)(*this, id, coordinates()); },
            // Scatters, sorts and calls have dispatches of their own, and the rest were decomposed.
            [&](const auto&) { return Fail(dtype, "it cannot be fused"); },
        },
        instruction.primitive);
  }

  // No buffer can hold a list of sizes, since they change from call to call.
  NodeId ChooseSize(const ir::Literal& sizes, const Position& position) {
    const DType dtype = sizes.value.dtype();
    const NodeId at = builder_.Value(position.Flat(builder_));
    NodeId value = builder_.Constant(dtype, sizes[0]);
    for (int64_t i = 1; i < sizes.value.size(); ++i) {
      const NodeId is_here =
          builder_.Apply(Fn::kEqual, DType::kBool, {at, builder_.Constant(DType::kInt64, i)});
      value =
          builder_.Apply(Fn::kSelect, dtype, {is_here, builder_.Constant(dtype, sizes[i]), value});
    }
    return value;
  }

  NodeId ComputeView(const ir::View& view, ir::Id operand, const std::vector<Index>& coordinates,
                     NodeId guard) {
    Position source = {.dims = function_[operand].type.dims};
    for (Dim offset : view.offsets) source.coordinates.push_back(builder_.Zero() + offset);
    for (const ir::View::Term& term : view.terms) {
      Index& coordinate = source.coordinates[term.operand_axis];
      coordinate = std::move(coordinate) + coordinates[term.result_axis] * term.step;
    }
    return Read(operand, source, guard);
  }

  // The value of `piece`, placed at `start`, where it covers `coordinates`, and else `background`.
  // With no background, any value will do there.
  NodeId Overlay(ir::Id piece, const Dims& start, const std::vector<Index>& coordinates,
                 NodeId background, NodeId guard, std::optional<int> only_axis = std::nullopt) {
    Position source = {function_[piece].type.dims, coordinates};
    NodeId inside = kNoNode;
    for (int axis = 0; axis < source.dims.size(); ++axis) {
      if (only_axis && axis != *only_axis) continue;
      Index& coordinate = source.coordinates[axis];
      coordinate.offset += -start[axis];
      if (builder_.RangeOf(coordinate).Misses(source.dims[axis])) return background;
      inside = builder_.And(inside, builder_.InRange(coordinate, source.dims[axis]));
    }
    const NodeId value = Read(piece, source, builder_.And(guard, inside));
    if (inside == kNoNode || background == kNoNode) return value;
    const kernel::Node& fill = builder_.kernel()[background];
    const kernel::Node& read = builder_.kernel()[value];
    if (fill.op == Op::kConstant && fill.bits.Is(0) && read.op == Op::kLoad && read.guard == inside)
      return value;
    return builder_.Apply(Fn::kSelect, function_[piece].type.dtype, {inside, value, background});
  }

  NodeId ComputeConcat(const ir::Instruction& concat, int axis,
                       const std::vector<Index>& coordinates, NodeId guard) {
    if (const std::optional<Dim> length = CommonPieceLength(function_, concat);
        length && may_unroll_) {
      domain_.UnrollRuns(builder_, coordinates[axis], *length, kMaxCopies);
      if (domain_.stale()) return builder_.Constant(concat.type.dtype, 0);
    }
    Dims start(concat.type.rank(), 0);
    NodeId value = kNoNode;
    for (ir::Id piece : concat.operands) {
      value = Overlay(piece, start, coordinates, value, guard, axis);
      start[axis] += function_[piece].type.dims[axis];
    }
    // No piece is met where the guard never holds.
    return value != kNoNode ? value : builder_.Constant(concat.type.dtype, 0);
  }

  // The position in its first operand that a Gather's or Scatter's indices name. One that is out of
  // range is reported, and replaced by 0. `all_valid` gets the guard for there being none.
  Position CheckedPosition(const ir::Instruction& instruction, int first_index,
                           const Position& position, NodeId guard, NodeId* all_valid = nullptr) {
    Position result;
    const Dims& dims = function_[instruction.operands[0]].type.dims;
    for (int axis = 0; axis < dims.size(); ++axis) {
      const ir::Id indices = instruction.operands[first_index + axis];
      Index index = builder_.AsIndex(Read(indices, position, guard));
      if (const NodeId valid = builder_.InRange(index, dims[axis]); valid != kNoNode) {
        const NodeId invalid = builder_.Apply(Fn::kNot, DType::kBool, {valid});
        builder_.Fault(
            Buffer(kStatusBuffer, /*written=*/true), builder_.And(guard, invalid),
            Dim::Varying(std::max(instruction.source, 0) + 1), index,
            ir::CountsFromEnd(function_, indices, dims[axis].example()) ? -dims[axis] : dims[axis]);
        if (all_valid != nullptr) *all_valid = builder_.And(*all_valid, valid);
        index = builder_.Confine(index, valid, dims[axis]);
        if (kind() == Kind::kContraction) Fail(DType::kInt64, "an epilogue cannot check indices");
      }
      result.Append(dims[axis], std::move(index));
    }
    return result;
  }

  // The reduced dims of the operand must be the inner axes, and the others the outer ones.
  NodeId ComputeReduce(const ir::Instruction& instruction, const ir::Reduce& reduce) {
    constexpr const char* kOtherAxes = "it reduces other axes than the kernel does";
    const ir::Type& input = function_[instruction.operands[0]].type;
    if (kind() != Kind::kReduce || !Same(input.size(), Product(domain_.point().dims)) ||
        !Same(instruction.type.size(), Product(domain_.outer_point().dims))) {
      return Fail(input.dtype, kOtherAxes);
    }
    const Position source = {input.dims,
                             domain_.Coordinates(builder_, domain_.point(), input.dims)};
    Position kept;
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (std::ranges::binary_search(reduce.axes, axis)) continue;
      kept.Append(input.dims[axis], source.coordinates[axis]);
    }
    if (kept.Flat(builder_) != domain_.outer_point().Flat(builder_))
      return Fail(input.dtype, kOtherAxes);
    const NodeId term = Read(instruction.operands[0], source, kNoNode);
    const kernel::Node& node = builder_.kernel()[term];
    // A product that an earlier kernel stored is loaded instead.
    if (instruction.rounding == ir::Rounding::kFusedProducts && node.op == Op::kApply &&
        node.fn == Fn::kMul) {
      return builder_.SumOfProducts(node.operands[0], node.operands[1]);
    }
    return builder_.Accumulate(Op::kReduce, reduce.combine, term);
  }

  // The domain is [batch..., m..., n..., k...].
  NodeId ComputeDot(const ir::Instruction& instruction, const ir::Dot& dot) {
    const DType dtype = instruction.type.dtype;
    if (std::exchange(has_dot_, true)) return Fail(dtype, "the kernel has a product already");
    const DType left = function_[instruction.operands[0]].type.dtype;
    const bool widens = left != function_[instruction.operands[1]].type.dtype ||
                        ComputeType(left) != dot.accumulator;
    const int n = function_[instruction.operands[0]].type.rank() - dot.contracted_rank;
    const int k = instruction.type.rank();
    const int end = k + dot.contracted_rank;
    auto read = [&](ir::Id operand, std::initializer_list<std::pair<int, int>> spans) {
      Position position = {.dims = function_[operand].type.dims};
      const auto all = domain_.point().coordinates.begin();
      for (auto [first, last] : spans) {
        position.coordinates.insert(position.coordinates.end(), all + first, all + last);
      }
      const NodeId id = Rounded(Read(operand, position, kNoNode));
      for (const NodeId node : kernel::Expression(builder_.kernel(), id)) {
        if (builder_.kernel()[node].index.terms.empty()) continue;
        Fail(dtype, "the index of an operand is not affine");
      }
      return widens ? builder_.Apply(Fn::kCast, dot.accumulator, {id}) : id;
    };
    const NodeId a = read(instruction.operands[0], {{0, n}, {k, end}});
    const NodeId b = read(instruction.operands[1], {{0, dot.batch_rank}, {k, end}, {n, k}});
    if (ComputeType(dtype) == dot.accumulator) return builder_.Dot(a, b, dtype);
    return builder_.Apply(Fn::kCast, dtype, {builder_.Dot(a, b, dot.accumulator)});
  }

  // A prologue gives the bits that a copy in memory would hold.
  NodeId Rounded(NodeId id) {
    const kernel::Node& node = builder_.kernel()[id];
    if (!IsNarrowFloat(node.dtype) || node.op != Op::kApply || node.fn == Fn::kCast) return id;
    return builder_.Apply(Fn::kCast, node.dtype, {id});
  }

  const ir::Function& function_;
  const std::vector<bool>& is_root_;
  Domain& domain_;
  kernel::Builder builder_;
  std::vector<ir::Id> buffers_;
  std::vector<int> sources_;
  absl::flat_hash_map<ir::Id, Member> members_;
  absl::flat_hash_map<std::string, NodeId> traced_;
  const ScoreDotTracer* score_dot_ = nullptr;
  bool may_unroll_ = false;
  bool has_dot_ = false;
  const char* obstacle_ = nullptr;
};

// Runs `trace` until the domain needs no more splits.
template <typename Trace>
Traced TraceOver(const ir::Function& function, const std::vector<bool>& is_root, Domain domain,
                 Kind kind, Trace trace) {
  while (true) {
    Tracer tracer(function, is_root, domain, kind);
    trace(tracer);
    if (!domain.stale()) return std::move(tracer).Finish();
  }
}

std::pair<Domain, Kind> LoopsOf(const ir::Function& function, std::span<const ir::Id> members) {
  for (ir::Id id : members) {
    const ir::Instruction& instruction = function[id];
    if (instruction.operands.empty()) continue;
    const Dims& input = function[instruction.operands[0]].type.dims;
    if (const auto* reduce = instruction.As<ir::Reduce>()) {
      return {Domain(input, reduce->axes), Kind::kReduce};
    }
    if (const auto* scan = instruction.As<ir::Scan>()) {
      return {Domain(input, ir::Axes{scan->axis}), Kind::kSerial};
    }
    if (const auto* dot = instruction.As<ir::Dot>()) {
      Dims dims = instruction.type.dims;
      const int outer_rank = instruction.type.rank();
      const Dims& other = function[instruction.operands[1]].type.dims;
      for (int i = 0; i < dot->contracted_rank; ++i) {
        dims.push_back(
            Unify(input[input.size() - dot->contracted_rank + i], other[dot->batch_rank + i]));
      }
      return {Domain(dims, ops::AxisRange(outer_rank, outer_rank + dot->contracted_rank)),
              Kind::kContraction};
    }
  }
  return {Domain(function[members[0]].type.dims, {}), Kind::kMap};
}

// Every axis is inner at first. Those along which updates cannot meet then move outside.
kernel::Dispatch TraceUpdates(const ir::Function& function, const std::vector<bool>& is_root,
                              ir::Id root) {
  const ir::Type& updates = function[function[root].operands[1]].type;
  kernel::AxisSet distinct = 0;
  kernel::Dispatch dispatch =
      *TraceOver(function, is_root, Domain(updates.dims, ops::AxisRange(0, updates.rank())),
                 Kind::kSerial, [&](Tracer& tracer) { distinct = tracer.AddUpdates(root); })
           .dispatch;
  ir::Axes order = ops::AxisRange(0, dispatch.kernel.rank());
  std::ranges::sort(order, {},
                    [&](int a) { return std::pair((distinct & kernel::AxisBit(a)) == 0, a); });
  kernel::PermuteAxes(dispatch.kernel, order);
  dispatch.kernel.outer_rank = std::popcount(distinct);
  return dispatch;
}

}  // namespace

Dim ScalarBits(const ir::Literal& literal) {
  const Tensor& value = literal.value;
  int64_t bits = 0;
  if (value.dtype() == DType::kFloat64) {
    bits = std::bit_cast<int64_t>(value.GetDouble(0));
  } else if (IsFloat(value.dtype())) {
    bits = std::bit_cast<uint32_t>(static_cast<float>(value.GetDouble(0)));
  } else {
    return literal[0];
  }
  return literal.varies(0) ? Dim::Varying(bits) : bits;
}

std::optional<Dim> CommonPieceLength(const ir::Function& function, const ir::Instruction& concat) {
  const auto length = [&](ir::Id piece) {
    return function[piece].type.dims[concat.As<ir::Concat>()->axis];
  };
  const Dim first = length(concat.operands[0]);
  const auto is_alike = [&](ir::Id piece) { return length(piece).Is(first.example()); };
  return std::ranges::all_of(concat.operands, is_alike) ? std::optional(first) : std::nullopt;
}

Traced TraceGroup(const ir::Function& function, const std::vector<bool>& is_root,
                  std::span<const ir::Id> members) {
  auto [domain, kind] = LoopsOf(function, members);
  return TraceOver(function, is_root, std::move(domain), kind,
                   [&](Tracer& tracer) { tracer.AddMembers(members); });
}

kernel::Dispatch TraceAttentionLoops(const ir::Function& function, const std::vector<bool>& is_root,
                                     Domain domain, const ScoreDotTracer& score_dot,
                                     absl::FunctionRef<void(Tracing&)> trace) {
  return *TraceOver(function, is_root, std::move(domain), Kind::kAttention, [&](Tracer& tracer) {
            tracer.set_score_dot(score_dot);
            trace(tracer);
          }).dispatch;
}

std::vector<kernel::Dispatch> TraceInParts(const ir::Function& function,
                                           const std::vector<bool>& is_root, ir::Id root) {
  const ir::Instruction& instruction = function[root];
  std::vector<kernel::Dispatch> dispatches;
  auto copy = [&](ir::Id piece, int axis, Dim offset) {
    dispatches.push_back(
        *TraceOver(function, is_root, Domain(function[piece].type.dims, {}), Kind::kMap,
                   [&](Tracer& tracer) { tracer.AddPiece(root, piece, axis, offset); })
             .dispatch);
  };
  if (const auto* concat = instruction.As<ir::Concat>()) {
    Dim offset = instruction.operands.size() > kMaxPiecesWithBakedOffsets ? Dim::Varying(0) : 0;
    for (ir::Id piece : instruction.operands) {
      copy(piece, concat->axis, offset);
      offset += function[piece].type.dims[concat->axis];
    }
  } else {
    copy(instruction.operands[0], 0, 0);
    dispatches.push_back(TraceUpdates(function, is_root, root));
  }
  return dispatches;
}

}  // namespace subjit::fusion
