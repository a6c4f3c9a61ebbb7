#include "compiler/cpu/emit/scope.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>

#include "compiler/cpu/math/math.h"
#include "compiler/ir/index_fault.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/MDBuilder.h"

namespace subjit::cpu {
namespace {

using kernel::Node;
using kernel::NodeId;
using kernel::Op;

bool IsVector(const llvm::Value* value) {
  return value != nullptr && value->getType()->isVectorTy();
}

// Fills in the IndexFault, unless another point has. Of a vector, it takes a lane that is out of
// range and, unless that is null, `active`.
void ReportFault(Code& code, const Node& fault, llvm::Value* index, llvm::Value* extent,
                 llvm::Value* active) {
  if (const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(index->getType())) {
    llvm::Value* size = code.CreateBinaryIntrinsic(llvm::Intrinsic::abs, extent, code.getFalse());
    llvm::Value* is_bad =
        code.CreateICmpUGE(index, code.CreateVectorSplat(vector->getNumElements(), size));
    active = active == nullptr ? is_bad : code.CreateAnd(active, is_bad);
    llvm::Value* least =
        llvm::ConstantInt::getSigned(index->getType(), std::numeric_limits<int64_t>::min());
    index = code.CreateIntMaxReduce(code.CreateSelect(active, index, least), /*IsSigned=*/true);
  }
  llvm::Value* status = code.buffer(fault.buffer);
  llvm::Value* exchange = code.CreateAtomicCmpXchg(
      status, code.getInt32(0), code.CreateTrunc(code(fault.bits).value(), code.getInt32Ty()),
      llvm::Align(4), llvm::AtomicOrdering::Monotonic, llvm::AtomicOrdering::Monotonic);
  code.If(code.CreateExtractValue(exchange, 1), [&] {
    code.Write(index, code.Element(code.getInt8Ty(), status, code(offsetof(IndexFault, index))));
    code.Write(extent, code.Element(code.getInt8Ty(), status, code(offsetof(IndexFault, extent))));
  });
}

}  // namespace

struct Scope::Access {
  enum class Form : uint8_t { kScalar, kForward, kBackward, kSpaced, kScattered };
  Form form = Form::kScalar;
  llvm::Type* type = nullptr;      // Of what moves.
  llvm::Value* address = nullptr;  // The lowest, or one per lane.
  llvm::Value* active = nullptr;   // In the order of `address`. Null if all are.
  int spacing = 1;
};

Scope::Scope(Code& code, const kernel::Kernel& kernel, const kernel::Analysis& analysis)
    : code_(&code),
      kernel_(&kernel),
      analysis_(&analysis),
      positions_(kernel.rank(), code(0)),
      values_(kernel.size()) {}

void Scope::Bind(int axis, Int position) {
  positions_[axis] = position;
  bound_ |= kernel::AxisBit(axis);
  std::erase(nest_, axis);
  nest_.push_back(axis);
}

void Scope::BindLanes(int axis, Int position, int lanes, llvm::Value* mask) {
  Bind(axis, position);
  lane_axis_ = axis;
  lanes_ = lanes;
  mask_ = mask;
}

llvm::Value* Scope::LaneNumbers(llvm::Type* type, int lanes) const {
  return code_->CreateStepVector(llvm::FixedVectorType::get(type, lanes));
}

llvm::Value* Scope::FirstLanes(Int count, int lanes) const {
  llvm::Type* type = code_->getInt32Ty();
  return code_->CreateICmpSLT(
      LaneNumbers(type, lanes),
      code_->CreateVectorSplat(lanes, code_->CreateTrunc(count.value(), type)));
}

void Scope::ForLanes(int axis, Int begin, Int end, int lanes,
                     llvm::function_ref<void(Scope&)> body) const {
  Code& code = *code_;
  auto run = [&](Int position, llvm::Value* mask) {
    Scope scope = *this;
    scope.BindLanes(axis, position, lanes, mask);
    body(scope);
  };
  const Dim extent = kernel_->extents[axis];
  const bool ragged = !extent.IsMultipleOf(lanes);
  const Int rest = ragged ? code(extent) % code(lanes) : code(0);
  const Int whole = code(extent) - rest;
  if (!whole.Is(0)) {
    code.For(begin, ragged ? Min(end, whole) : end, code(lanes), [&](Int at) { run(at, nullptr); });
  }
  if (ragged) code.If(whole < end, [&] { run(whole, FirstLanes(rest, lanes)); });
}

llvm::Value* Scope::Spread(llvm::Value* value) const {
  return IsVector(value) || lane_axis_ == kNoAxis ? value : code_->CreateVectorSplat(lanes_, value);
}

void Scope::Evaluate(std::span<const NodeId> nodes) {
  for (NodeId id : nodes) {
    if (values_[id] != nullptr || (analysis_->axes(id) & ~bound_) != 0) continue;
    const Node& node = (*kernel_)[id];
    if (std::ranges::all_of(Inputs(node),
                            [&](NodeId input) { return values_[input] != nullptr; })) {
      values_[id] = Emit(node);
    }
  }
}

llvm::Value* Scope::Emit(const Node& node) {
  Code& code = *code_;
  switch (node.op) {
    case Op::kConstant: {
      llvm::Type* type = RegisterType(code.getContext(), node.dtype);
      llvm::Type* bits = code.getIntNTy(type->getScalarSizeInBits());
      return code.CreateBitCast(code.CreateTrunc(code(node.bits).value(), bits), type);
    }
    case Op::kIndex:
      return EmitIndex(node.index);
    case Op::kLoad:
      return Load(node, Locate(node));
    case Op::kApply: {
      if (llvm::Value* position = EmitNarrowIndex(node)) return position;
      llvm::SmallVector<llvm::Value*, 3> operands;
      for (NodeId operand : node.operands) operands.push_back(values_[operand]);
      if (std::ranges::any_of(operands, IsVector)) {
        for (llvm::Value*& operand : operands) operand = Spread(operand);
      }
      return EmitElementwise(code, code.target(), *node.fn, (*kernel_)[node.operands.back()].dtype,
                             node.dtype, operands);
    }
    case Op::kReduce:
    case Op::kScan:
    case Op::kSort:
    case Op::kMerge:
    case Op::kDot:
    case Op::kAttend:
    case Op::kRowState:
    case Op::kStore:
    case Op::kFault:
      return nullptr;  // The loops see to these.
  }
  return nullptr;
}

Int Scope::Offset(const kernel::Index& index) const {
  Code& code = *code_;
  Int offset = code(index.offset);
  for (int axis : nest_) offset = offset + positions_[axis] * code(index.strides[axis]);
  return offset;
}

// The address at lane 0 is built from the outermost loop inwards and ends with a constant. Each
// part then leaves the loops that it can, and neighbouring accesses share their registers.
llvm::Value* Scope::Address(const Node& node) const {
  Code& code = *code_;
  llvm::Type* element = MemoryType(code.getContext(), node.dtype);
  llvm::Value* address = code.buffer(node.buffer);
  Int constant = code(0);
  auto add = [&](Int step) {
    if (llvm::isa<llvm::Constant>(step.value())) {
      constant = constant + step;
    } else {
      address = code.Element(element, address, step);
    }
  };
  add(code(node.index.offset));
  for (const kernel::Index::Term& term : node.index.terms) {
    add(Int(code, values_[term.node]) * code(term.scale));
  }
  for (int axis : nest_) add(positions_[axis] * code(node.index.strides[axis]));
  return code.Element(element, address, constant);
}

llvm::Value* Scope::EmitIndex(const kernel::Index& index) const {
  Code& code = *code_;
  llvm::Value* sum = Offset(index).value();
  auto add = [&](llvm::Value* value, Dim scale) {
    llvm::Value* factor = code(scale).value();
    if (!scale.Is(1)) value = code.CreateMul(value, IsVector(value) ? Spread(factor) : factor);
    const bool vector = IsVector(sum) || IsVector(value);
    sum = vector ? code.CreateAdd(Spread(sum), Spread(value)) : code.CreateAdd(sum, value);
  };
  for (const kernel::Index::Term& term : index.terms) add(values_[term.node], term.scale);
  if (lane_axis_ != kNoAxis && !index.strides[lane_axis_].Is(0)) {
    add(LaneNumbers(code.getInt64Ty(), lanes_), index.strides[lane_axis_]);
  }
  return sum;
}

// Lanes of 32-bit positions, as bounds are checked in, without making those of 64 bits first. Null
// for any other node.
llvm::Value* Scope::EmitNarrowIndex(const Node& cast) const {
  const Node& position = (*kernel_)[cast.operands[0]];
  if (cast.fn != Fn::kCast || cast.dtype != DType::kUInt32 || position.op != Op::kIndex ||
      !IsVector(values_[cast.operands[0]])) {
    return nullptr;
  }
  Code& code = *code_;
  Int first = Offset(position.index);
  for (const kernel::Index::Term& term : position.index.terms) {
    if (IsVector(values_[term.node])) return nullptr;
    first = first + Int(code, values_[term.node]) * code(term.scale);
  }
  const auto narrow = [&](Int x) { return Spread(code.CreateTrunc(x.value(), code.getInt32Ty())); };
  return code.CreateAdd(narrow(first),
                        code.CreateMul(LaneNumbers(code.getInt32Ty(), lanes_),
                                       narrow(code(position.index.strides[lane_axis_]))));
}

// A guard as one part that all lanes share, and one that they do not. Either may be null.
std::pair<llvm::Value*, llvm::Value*> Scope::SplitGuard(NodeId guard) const {
  if (guard == kernel::kNoNode) return {};
  if (!IsVector(values_[guard])) return {values_[guard], nullptr};
  const Node& node = (*kernel_)[guard];
  if (node.op != Op::kApply || node.fn != Fn::kAnd ||
      std::ranges::any_of(node.operands, [&](NodeId id) { return values_[id] == nullptr; })) {
    return {nullptr, values_[guard]};
  }
  const auto [a, a_lanes] = SplitGuard(node.operands[0]);
  const auto [b, b_lanes] = SplitGuard(node.operands[1]);
  return {Both(a, b), Both(a_lanes, b_lanes)};
}

llvm::Value* Scope::Both(llvm::Value* a, llvm::Value* b) const {
  return a == nullptr ? b : b == nullptr ? a : code_->CreateAnd(a, b);
}

llvm::Value* Scope::ActiveLanes(const Node& node) const {
  if (node.guard == kernel::kNoNode) return mask_;
  return Both(mask_, Spread(values_[node.guard]));
}

// Puts lane i of `value` at i * spacing, and the first lane of `filler` between.
llvm::Value* Scope::SpaceOut(llvm::Value* value, llvm::Value* filler, int spacing) const {
  llvm::SmallVector<int, 64> order(lanes_ * spacing, lanes_);
  for (int lane = 0; lane < lanes_; ++lane) order[lane * spacing] = lane;
  return code_->CreateShuffleVector(value, filler, order);
}

Scope::Access Scope::Locate(const Node& node) const {
  using Form = Access::Form;
  Code& code = *code_;
  llvm::Type* element = MemoryType(code.getContext(), node.dtype);
  llvm::Value* guard = node.guard == kernel::kNoNode ? nullptr : values_[node.guard];
  const Dim stride = lane_axis_ == kNoAxis ? 0 : node.index.strides[lane_axis_];
  const bool by_data = std::ranges::any_of(node.index.terms, [&](const kernel::Index::Term& term) {
    return IsVector(values_[term.node]);
  });
  const bool is_scalar = !by_data && stride.Is(0) && !IsVector(guard);
  llvm::Type* type = is_scalar ? element : llvm::FixedVectorType::get(element, lanes_);
  // A load with every lane masked still visits its address, which takes hundreds of cycles if no
  // page is there. So it is sent elsewhere, unless it is part of a window and never strays far.
  const bool in_window = lane_axis_ < kernel_->outer_rank && kernel_->outer_rank < kernel_->rank();
  const bool is_spaced = !by_data && IsSpaced(stride, node.dtype);
  const int spacing = is_spaced ? static_cast<int>(stride.value()) : 1;
  const auto spaced = [&](llvm::Value* address, llvm::Value* active) -> Access {
    if (active == nullptr && node.op == Op::kLoad && lanes_ >= kWidestSpacing)
      return {Form::kSpaced, type, address, nullptr, spacing};
    active = SpaceOut(active == nullptr ? Spread(code.getTrue()) : active, Spread(code.getFalse()),
                      spacing);
    return {Form::kSpaced, llvm::FixedVectorType::get(element, lanes_ * spacing), address, active,
            spacing};
  };
  if (node.op == Op::kLoad && guard != nullptr &&
      (is_scalar || is_spaced || (!by_data && stride.Is(1)))) {
    auto [shared, own] = SplitGuard(node.guard);
    if (own != nullptr && !in_window) shared = Both(shared, code.CreateOrReduce(own));
    llvm::Value* zeros =
        code.Zeros(is_spaced ? llvm::FixedVectorType::get(element, lanes_ * spacing) : type);
    llvm::Value* address =
        shared == nullptr ? Address(node) : code.CreateSelect(shared, Address(node), zeros);
    if (is_scalar) return {Form::kScalar, type, address};
    return is_spaced ? spaced(address, Both(mask_, own))
                     : Access{Form::kForward, type, address, Both(mask_, own)};
  }
  if (is_scalar) return {Form::kScalar, element, Address(node), guard};

  llvm::Value* active = ActiveLanes(node);
  if (!by_data && stride.Is(1)) return {Form::kForward, type, Address(node), active};
  if (!by_data && stride.Is(-1)) {
    return {Form::kBackward, type, code.Element(element, Address(node), code(1 - lanes_)),
            active == nullptr ? nullptr : code.CreateVectorReverse(active)};
  }
  if (is_spaced) return spaced(Address(node), active);
  return {Form::kScattered, type,
          code.CreateGEP(element, code.buffer(node.buffer), Spread(EmitIndex(node.index))), active};
}

// The last vector ends with the last lane's element, so none needs a mask.
llvm::Value* Scope::ReadSpaced(const Access& access) const {
  Code& code = *code_;
  const int overlap = access.spacing - 1;
  llvm::SmallVector<llvm::Value*, kWidestSpacing> vectors;
  for (int i = 0; i <= overlap; ++i) {
    const int start = i * lanes_ - (i == overlap ? overlap : 0);
    vectors.push_back(code.Read(
        access.type, code.Element(access.type->getScalarType(), access.address, code(start))));
  }
  llvm::SmallVector<int, 16> order = llvm::createStrideMask(0, access.spacing, lanes_);
  for (int& at : order) at += at < overlap * lanes_ ? 0 : overlap;
  return code.CreateShuffleVector(llvm::concatenateVectors(code, vectors), order);
}

llvm::Value* Scope::Load(const Node& node, const Access& access) const {
  using Form = Access::Form;
  Code& code = *code_;
  const llvm::Align alignment(1);  // A mapped weight may lie at any address.
  llvm::Value* zero = llvm::Constant::getNullValue(access.type);
  llvm::Value* value = nullptr;
  if (access.form == Form::kSpaced && access.active == nullptr)
    return FromMemory(code, node.dtype, ReadSpaced(access));
  if (access.form == Form::kScattered) {
    value = code.CreateMaskedGather(access.type, access.address, alignment, access.active, zero);
  } else if (access.active == nullptr) {
    value = code.Read(access.type, access.address);
  } else if (access.form == Form::kScalar) {
    llvm::AllocaInst* result = code.Variable(zero);
    code.If(access.active, [&] { code.Set(result, code.Read(access.type, access.address)); });
    value = code.Get(result);
  } else {
    value = code.ReadMasked(access.type, access.address, access.active);
  }
  if (access.form == Form::kBackward) value = code.CreateVectorReverse(value);
  if (access.form == Form::kSpaced)
    value = code.CreateShuffleVector(value, llvm::createStrideMask(0, access.spacing, lanes_));
  return FromMemory(code, node.dtype, value);
}

void Scope::Store(const Node& node, bool streaming) const {
  using Form = Access::Form;
  Code& code = *code_;
  const Access access = Locate(node);
  llvm::Value* value = values_[node.operands[0]];
  if (access.form != Form::kScalar) value = Spread(value);
  if (node.fn) {
    value = EmitElementwise(code, code.target(), *node.fn, node.dtype, node.dtype,
                            std::array{Load(node, access), value});
  }
  value = ToMemory(code, node.dtype, value);
  if (access.form == Form::kBackward) value = code.CreateVectorReverse(value);

  if (access.form == Form::kSpaced)
    value = SpaceOut(value, llvm::PoisonValue::get(value->getType()), access.spacing);

  const llvm::Align alignment(SizeOf(node.dtype));
  if (access.form == Form::kScattered) {
    code.CreateMaskedScatter(value, access.address, alignment, access.active);
  } else if (access.active == nullptr) {
    streaming ? code.Stream(value, access.address) : code.Write(value, access.address);
  } else if (access.form == Form::kScalar) {
    code.If(access.active, [&] { code.Write(value, access.address); });
  } else {
    code.WriteMasked(value, access.address, access.active);
  }
}

void Scope::Prefetch(NodeId access, Int bytes, Code::Cache cache) const {
  Code& code = *code_;
  const Node& node = (*kernel_)[access];
  llvm::Value* ahead = code.Element(code.getInt8Ty(), Address(node), bytes);
  for (int byte = 0; byte < lanes_ * SizeOf(node.dtype); byte += kCacheLineBytes) {
    code.Prefetch(code.Element(code.getInt8Ty(), ahead, code(byte)), cache);
  }
}

void Scope::Run(NodeId id, bool streaming) {
  Code& code = *code_;
  const Node& node = (*kernel_)[id];
  if (node.op == Op::kStore) return Store(node, streaming);
  llvm::Value* guard = values_[node.guard];
  llvm::Value* active = IsVector(guard) ? ActiveLanes(node) : nullptr;
  llvm::Value* any = active != nullptr ? code.CreateOrReduce(active) : guard;
  // Keeping the comparison's lanes for the report would cost the loop several instructions.
  const bool is_unguarded = (*kernel_)[node.guard].fn == Fn::kNot;
  llvm::BasicBlock* const before = code.GetInsertBlock();
  code.If(any, [&] {
    ReportFault(code, node, values_[node.operands[0]], values_[node.operands[1]],
                is_unguarded ? mask_ : active);
  });
  if (!llvm::isa<llvm::ConstantInt>(any)) {
    before->getTerminator()->setMetadata(
        llvm::LLVMContext::MD_prof,
        llvm::MDBuilder(code.getContext()).createUnlikelyBranchWeights());
  }
}

}  // namespace subjit::cpu
