#include "compiler/kernel/builder.h"

#include <algorithm>
#include <limits>

namespace subjit::kernel {
namespace {

constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

// Index arithmetic saturates while int64 nodes wrap. Below this size the two cannot differ.
bool IsModest(Range range) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  return AtMost(1 - kLimit, range.low) && AtMost(range.high, kLimit - 1);
}

bool IsUniform(const Index& index) {
  return index.terms.empty() && std::ranges::all_of(index.strides, [](Dim d) { return d.Is(0); });
}

}  // namespace

Index operator+(Index a, const Index& b) {
  a.offset += b.offset;
  for (int axis = 0; axis < a.strides.size(); ++axis) a.strides[axis] += b.strides[axis];
  for (const Index::Term& term : b.terms) {
    auto at = std::ranges::lower_bound(a.terms, term.node, {}, &Index::Term::node);
    if (at != a.terms.end() && at->node == term.node) {
      at->scale += term.scale;
    } else {
      a.terms.insert(at, term);
    }
  }
  return a;
}

Index operator+(Index a, Dim offset) {
  a.offset += offset;
  return a;
}

Index operator*(Index a, Dim scale) {
  if (scale.Is(1)) return a;
  a.offset *= scale;
  for (Dim& stride : a.strides) stride *= scale;
  for (Index::Term& term : a.terms) term.scale *= scale;
  return a;
}

Builder::Builder(Kind kind, Dims extents, int outer_rank)
    : kernel_{.kind = kind, .extents = std::move(extents), .outer_rank = outer_rank} {}

int Builder::AddBuffer(Buffer buffer) {
  kernel_.buffers.push_back(buffer);
  return static_cast<int>(kernel_.buffers.size()) - 1;
}

Index Builder::Zero() const { return {.strides = Dims(kernel_.rank(), 0)}; }

Index Builder::Axis(int axis) const {
  Index index = Zero();
  index.strides[axis] = 1;
  return index;
}

Range Builder::RangeOf(const Index& index) const {
  Dim low = index.offset;
  Dim high = low;
  auto add = [&](Dim scale, Range range) {
    if (scale.Is(0)) return;
    if (scale < 0) std::swap(range.low, range.high);
    low += scale * range.low;
    high += scale * range.high;
  };
  for (int axis = 0; axis < kernel_.rank(); ++axis) {
    add(index.strides[axis], {0, kernel_.extents[axis] - 1});
  }
  for (const Index::Term& term : index.terms) {
    const auto known = ranges_.find(term.node);
    if (known == ranges_.end()) return {-kUnbounded, kUnbounded};
    add(term.scale, known->second);
  }
  return {low, high};
}

std::optional<Division> Builder::DivideExactly(const Index& index, Dim divisor) const {
  Division result{Zero(), Zero()};
  auto divides = [&](Dim scale) { return Divides(divisor, scale); };
  for (int axis = 0; axis < kernel_.rank(); ++axis) {
    const Dim stride = index.strides[axis];
    if (divides(stride)) {
      result.quotient.strides[axis] = FloorDiv(stride, divisor);
    } else {
      result.remainder.strides[axis] = stride;
    }
  }
  for (const Index::Term& term : index.terms) {
    if (divides(term.scale)) {
      result.quotient.terms.push_back({term.node, FloorDiv(term.scale, divisor)});
    } else {
      result.remainder.terms.push_back(term);
    }
  }
  const Range rest = RangeOf(result.remainder + index.offset);
  Dim carry = FloorDiv(rest.low, divisor);
  if (!index.offset.is_symbolic()) {
    carry = index.offset.varies() ? Dim::Varying(carry.example()) : carry.example();
  }
  if (!Range{rest.low - carry * divisor, rest.high - carry * divisor}.Within(divisor))
    return std::nullopt;
  result.quotient.offset = carry;
  result.remainder.offset = index.offset - result.quotient.offset * divisor;
  return result;
}

Division Builder::Divide(const Index& index, Dim divisor) {
  const Range range = RangeOf(index);
  // Vector units divide 32-bit integers by a constant well, and 64-bit ones lane by lane.
  const bool narrow = AtMost(0, range.low) && IsModest(range) && IsModest({0, divisor});
  const DType dtype = narrow ? DType::kUInt32 : DType::kInt64;
  auto convert = [&](DType to, NodeId id) { return narrow ? Apply(Fn::kCast, to, {id}) : id; };
  const NodeId dividend = convert(dtype, Value(index));
  auto result = [&](Fn fn, Range bounds) {
    return Bounded(convert(DType::kInt64, Apply(fn, dtype, {dividend, Constant(dtype, divisor)})),
                   bounds);
  };
  return {result(Fn::kDiv, {TruncateDiv(range.low, divisor), TruncateDiv(range.high, divisor)}),
          result(Fn::kRem, {range.low < 0 ? 1 - divisor : 0, divisor - 1})};
}

Index Builder::Bounded(NodeId id, Range range) {
  ranges_[id] = range;
  return AsIndex(id);
}

NodeId Builder::Value(const Index& index) {
  if (IsUniform(index)) return Constant(DType::kInt64, index.offset);
  if (index.terms.size() == 1 && index == AsIndex(index.terms[0].node)) return index.terms[0].node;
  return Intern({.op = Op::kIndex, .dtype = DType::kInt64, .index = index});
}

Index Builder::AsIndex(NodeId id) const {
  const Node& node = kernel_[id];
  if (node.op == Op::kIndex) return node.index;
  Index index = Zero();
  if (node.op == Op::kConstant) {
    index.offset = node.bits;
  } else {
    index.terms.push_back({id, 1});
  }
  return index;
}

NodeId Builder::InRange(const Index& index, Dim extent) {
  return RangeOf(index).Within(extent) ? kNoNode : Below(index, extent);
}

NodeId Builder::Below(const Index& index, Dim extent) {
  // Negative values wrap to large ones, so one comparison checks both ends.
  const bool narrow = IsModest(RangeOf(index)) && IsModest({0, extent});
  const DType dtype = narrow ? DType::kUInt32 : DType::kUInt64;
  return Apply(Fn::kLess, DType::kBool,
               {Apply(Fn::kCast, dtype, {Value(index)}), Constant(dtype, extent)});
}

NodeId Builder::And(NodeId a, NodeId b) {
  if (a == kNoNode || b == kNoNode) return std::max(a, b);
  return Apply(Fn::kAnd, DType::kBool, {a, b});
}

Index Builder::Confine(const Index& index, NodeId in_range, Dim extent) {
  const NodeId zero = Constant(DType::kInt64, 0);
  return Bounded(Apply(Fn::kSelect, DType::kInt64, {in_range, Value(index), zero}),
                 {0, extent - 1});
}

NodeId Builder::Constant(DType dtype, Dim bits) {
  return Intern({.op = Op::kConstant, .dtype = dtype, .bits = bits});
}

// Keeps arithmetic on positions affine, so that it can still become strides.
std::optional<Index> Builder::FoldAffine(Fn fn, std::span<const NodeId> operands) const {
  if (fn != Fn::kAdd && fn != Fn::kSub && fn != Fn::kMul) return std::nullopt;
  const Index a = AsIndex(operands[0]);
  const Index b = AsIndex(operands[1]);
  if (!IsModest(RangeOf(a)) || !IsModest(RangeOf(b))) return std::nullopt;
  if (fn != Fn::kMul) return a + b * (fn == Fn::kAdd ? 1 : -1);
  if (IsUniform(a)) return b * a.offset;
  if (IsUniform(b)) return a * b.offset;
  return std::nullopt;
}

NodeId Builder::Apply(Fn fn, DType dtype, std::span<const NodeId> operands) {
  if (dtype == DType::kInt64) {
    if (const std::optional<Index> index = FoldAffine(fn, operands)) return Value(*index);
  }
  return Intern(
      {.op = Op::kApply, .dtype = dtype, .fn = fn, .operands = {operands.begin(), operands.end()}});
}

NodeId Builder::Load(int buffer, Index index, NodeId guard) {
  return Intern({.op = Op::kLoad,
                 .dtype = kernel_.buffers[buffer].dtype,
                 .guard = guard,
                 .buffer = buffer,
                 .index = std::move(index)});
}

NodeId Builder::Accumulate(Op op, Fn combine, NodeId operand) {
  return Intern({.op = op, .dtype = kernel_[operand].dtype, .fn = combine, .operands = {operand}});
}

NodeId Builder::SumOfProducts(NodeId a, NodeId b) {
  return Append({.op = Op::kDot, .dtype = kernel_[a].dtype, .operands = {a, b}});
}

NodeId Builder::Dot(NodeId left, NodeId right, DType dtype) {
  const NodeId a = Append(kernel_[left]);
  const NodeId b = Append(kernel_[right]);
  return Append({.op = Op::kDot, .dtype = dtype, .operands = {a, b}});
}

void Builder::Store(int buffer, Index index, NodeId value, std::optional<Fn> combine,
                    NodeId guard) {
  Append({.op = Op::kStore,
          .dtype = kernel_.buffers[buffer].dtype,
          .fn = combine,
          .operands = {value},
          .guard = guard,
          .buffer = buffer,
          .index = std::move(index)});
}

void Builder::Fault(int buffer, NodeId guard, Dim code, const Index& index, Dim extent) {
  Intern({.op = Op::kFault,
          .dtype = DType::kInt32,
          .operands = {Value(index), Constant(DType::kInt64, extent)},
          .guard = guard,
          .buffer = buffer,
          .bits = code});
}

NodeId Builder::Append(Node node) {
  kernel_.nodes.push_back(std::move(node));
  return kernel_.size() - 1;
}

NodeId Builder::Intern(Node node) {
  const auto [entry, is_new] = interned_.try_emplace(Encode(node), kernel_.size());
  if (is_new) Append(std::move(node));
  return entry->second;
}

}  // namespace subjit::kernel
