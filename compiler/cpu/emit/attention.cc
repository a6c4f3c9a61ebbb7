#include "compiler/cpu/emit/attention.h"

#include <array>
#include <limits>
#include <utility>

#include "compiler/cpu/math/elementary.h"

namespace subjit::cpu {
namespace {

using kernel::NodeId;
using Weights = kernel::Attention::Weights;

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

llvm::Type* InLanes(llvm::Type* element, int lanes) {
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

}  // namespace

AttentionEmitter::AttentionEmitter(Code& code, const kernel::Kernel& kernel,
                                   AttentionScratch scratch)
    : code_(code),
      kernel_(kernel),
      parts_(AttentionOf(kernel)),
      analysis_(kernel),
      scratch_(std::move(scratch)),
      lanes_(code.target().vector_bytes / SizeOf(DType::kFloat32)),
      dots_(static_cast<int>(parts_.dots.size())) {}

llvm::Type* AttentionEmitter::Floats(int lanes) const { return InLanes(code_.getFloatTy(), lanes); }

llvm::Type* AttentionEmitter::Integers(int lanes) const {
  return InLanes(code_.getInt32Ty(), lanes);
}

Lanes AttentionEmitter::Splat(double number, int lanes) const {
  return {code_, llvm::ConstantFP::get(Floats(lanes), number)};
}

Lanes AttentionEmitter::Spread(llvm::Value* scalar, int lanes) const {
  return {code_, code_.CreateVectorSplat(lanes, scalar)};
}

llvm::Value* AttentionEmitter::Narrow(Int position) const {
  return code_.CreateTrunc(position.value(), code_.getInt32Ty());
}

Int AttentionEmitter::Widen(llvm::Value* position) const {
  return {code_, code_.CreateSExt(position, code_.getInt64Ty())};
}

llvm::Value* AttentionEmitter::At(const Array& array, Int line, Int element) const {
  llvm::Value* start = code_.Element(Floats(1), code_.scratch(), code_(array.offset));
  return code_.Element(Floats(1), code_.Element(Floats(1), start, line * code_(array.pitch)),
                       element);
}

Lanes AttentionEmitter::Read(llvm::Value* address, int lanes) const {
  return {code_, code_.Read(Floats(lanes), address)};
}

llvm::Value* AttentionEmitter::Evaluate(Scope& scope, NodeId id) const {
  scope.Evaluate(analysis_.Needs(std::array{id}, parts_.dots));
  return scope[id];
}

void AttentionEmitter::Hoist(Scope& scope) const {
  std::vector<NodeId> sinks = parts_.PairNodes();
  sinks.push_back(parts_.value);
  for (int dot = 0; dot < dots_; ++dot) sinks.push_back(Key(dot));
  scope.Evaluate(analysis_.Needs(sinks, parts_.dots));
}

void AttentionEmitter::CheckIndices(Scope& scope, bool by_key) const {
  for (const NodeId fault : parts_.faults) {
    if (analysis_.DependsOn(fault, parts_.key_axis) != by_key) continue;
    Evaluate(scope, fault);
    scope.Run(fault);
  }
}

void AttentionEmitter::CopyLine(const Scope& scope, NodeId load, int axis, llvm::Value* to) const {
  const int lanes = Extent(axis) % (4 * lanes_) == 0 ? 4 * lanes_ : lanes_;
  scope.ForLanes(axis, code_(0), code_(Extent(axis)), lanes, [&](Scope& vector) {
    code_.Write(Evaluate(vector, load), code_.Element(Floats(1), to, vector.position(axis)));
  });
}

AttentionEmitter::Bounds AttentionEmitter::KeepBounds(Scope& scope, Int line, Int element) const {
  CheckIndices(scope, /*by_key=*/false);
  const auto keep = [&](NodeId id, const Array& array) {
    const Int bound(code_, Evaluate(scope, id));
    code_.Write(Narrow(bound), At(array, line, element));
    return bound;
  };
  return {keep(parts_.first, scratch_.first), keep(parts_.end, scratch_.end),
          keep(parts_.plain_first, scratch_.plain_first),
          keep(parts_.plain_end, scratch_.plain_end)};
}

Lanes AttentionEmitter::Masked(Lanes score, Lanes keys,
                               llvm::function_ref<Lanes(const Array&)> read) const {
  const auto within = [&](const Array& first, const Array& end) {
    const Lanes has_begun = keys >= Bits(read(first));
    return has_begun & (keys < Bits(read(end)));
  };
  if (parts_.bias != 0) {
    const Lanes is_plain = within(scratch_.plain_first, scratch_.plain_end);
    score = Select(is_plain, score, score + parts_.bias);
  }
  return Select(within(scratch_.first, scratch_.end), score, Hidden());
}

double AttentionEmitter::Hidden() const { return parts_.is_softmax() ? kMinusInfinity : 0; }

Lanes AttentionEmitter::Shift(Lanes maximum) {
  return Select(maximum == kMinusInfinity, 0, maximum);
}

Lanes AttentionEmitter::Exp(Lanes x) const { return ExpOfNonPositive(code_.target().isa, x); }

void AttentionEmitter::FinishRow(const Scope& scope, llvm::Value* sums, Lanes maximum,
                                 Lanes total) const {
  const auto store = [&](Scope& at, std::span<const NodeId> stores) {
    at.Evaluate(analysis_.Needs(stores));
    for (const NodeId id : stores) at.Run(id);
  };
  Scope row = scope;
  for (const NodeId id : parts_.row_states)
    row.Define(id, (kernel_[id].fn == Fn::kMax ? maximum : total).value());
  store(row, parts_.row_stores);

  const Lanes scale = Spread((1 / total).value(), lanes_);
  const Lanes counts = parts_.weights == Weights::kSoftmaxOrZero ? total != 0 : total > 0;
  const int axis = parts_.column_axis();
  row.ForLanes(axis, code_(0), code_(Extent(axis)), lanes_, [&](Scope& columns) {
    Lanes y = Read(code_.Element(Floats(1), sums, columns.position(axis)), lanes_);
    if (parts_.is_softmax()) y = y * scale;
    if (parts_.weights > Weights::kSoftmax) y = Select(Spread(counts.value(), lanes_), y, 0);
    columns.Define(parts_.attend, y.value());
    store(columns, parts_.sum_stores);
  });
}

}  // namespace subjit::cpu
