#include "compiler/cpu/emit/accumulator.h"

#include <array>

#include "compiler/cpu/math/math.h"
#include "compiler/ir/function.h"
#include "llvm/Analysis/VectorUtils.h"

namespace subjit::cpu {
namespace {

llvm::Value* IdentityOf(Code& code, Fn fn, DType dtype) {
  const Tensor identity = ir::Identity(fn, dtype);
  llvm::Type* type = RegisterType(code.getContext(), dtype);
  if (IsFloat(dtype)) return llvm::ConstantFP::get(type, identity.GetDouble(0));
  return code.CreateTrunc(code.getInt64(identity.GetInt(0)), type);
}

// An IEEE maximum takes several dependent steps, and an integer one takes one. Flipping the
// magnitude of negative floats makes their bits order as signed integers, with -0 before +0 and
// NaNs at both ends. Shifting them round by the number of NaNs then puts all NaNs at the winning
// end.
llvm::Value* FlipNegatives(Code& code, llvm::Value* bits) {
  llvm::Value* sign = code.CreateAShr(bits, bits->getType()->getScalarSizeInBits() - 1);
  return code.CreateXor(bits, code.CreateLShr(sign, 1));
}

llvm::Value* NanShift(llvm::Type* type, Fn fn) {
  const int64_t nans = (int64_t{1} << (type->getScalarSizeInBits() == 32 ? 23 : 52)) - 1;
  return llvm::ConstantInt::getSigned(type, fn == Fn::kMax ? -nans : nans);
}

}  // namespace

Accumulator::Accumulator(Code& code, const kernel::Node& node, int lanes, bool blocked)
    : code_(code),
      fn_(node.fn.value_or(Fn::kAdd)),
      dtype_(ComputeType(node.dtype)),
      ordered_bits_(IsFloat(dtype_) && (fn_ == Fn::kMax || fn_ == Fn::kMin)),
      widened_(IsFloat(dtype_) && !ordered_bits_ && node.op == kernel::Op::kScan),
      identity_(Enter(IdentityOf(code, fn_, dtype_))) {
  if (lanes > 0) identity_ = code.CreateVectorSplat(lanes, identity_);
  partial_ = code.Variable(identity_);
  if (blocked && IsFloat(dtype_) && fn_ == Fn::kAdd && !widened_) {
    llvm::Type* wide = identity_->getType()->getWithNewType(code.getDoubleTy());
    total_ = code.Variable(llvm::Constant::getNullValue(wide));
  }
}

llvm::Value* Accumulator::Enter(llvm::Value* value) {
  llvm::Type* type = value->getType();
  if (widened_) return code_.CreateFPCast(value, type->getWithNewType(code_.getDoubleTy()));
  if (!ordered_bits_) return value;
  type = type->getWithNewType(code_.getIntNTy(type->getScalarSizeInBits()));
  return code_.CreateAdd(FlipNegatives(code_, code_.CreateBitCast(value, type)),
                         NanShift(type, fn_));
}

llvm::Value* Accumulator::Leave(llvm::Value* state) {
  if (!IsFloat(dtype_)) return state;
  llvm::Type* type = state->getType()->getWithNewType(RegisterType(code_.getContext(), dtype_));
  if (!ordered_bits_) return code_.CreateFPCast(state, type);
  state = code_.CreateSub(state, NanShift(state->getType(), fn_));
  return code_.CreateBitCast(FlipNegatives(code_, state), type);
}

llvm::Value* Accumulator::Combine(llvm::Value* a, llvm::Value* b) {
  const bool wide = a->getType()->getScalarSizeInBits() == 64;
  DType dtype = dtype_;
  if (ordered_bits_) {
    dtype = wide ? DType::kInt64 : DType::kInt32;
  } else if (IsFloat(dtype) && wide) {
    dtype = DType::kFloat64;
  }
  return EmitElementwise(code_, code_.target(), fn_, dtype, dtype, std::array{a, b});
}

void Accumulator::Update(llvm::Value* after, llvm::Value* mask) {
  code_.Set(partial_,
            mask == nullptr ? after : code_.CreateSelect(mask, after, code_.Get(partial_)));
}

void Accumulator::Add(llvm::Value* value, llvm::Value* mask) {
  Update(Combine(code_.Get(partial_), Enter(value)), mask);
}

void Accumulator::AddProduct(llvm::Value* a, llvm::Value* b, llvm::Value* mask) {
  Update(code_.MultiplyAdd(a, b, code_.Get(partial_)), mask);
}

void Accumulator::EndBlock() {
  if (total_ == nullptr) return;
  llvm::Value* partial = code_.CreateFPCast(code_.Get(partial_), total_->getAllocatedType());
  code_.Set(total_, Combine(code_.Get(total_), partial));
  code_.Set(partial_, identity_);
}

// Each step combines every lane with the one so many before it. The state is the same in all lanes.
llvm::Value* Accumulator::AddInOrder(llvm::Value* value, llvm::Value* mask) {
  const int lanes =
      static_cast<int>(llvm::cast<llvm::FixedVectorType>(identity_->getType())->getNumElements());
  llvm::Value* within = Enter(value);
  if (mask != nullptr) within = code_.CreateSelect(mask, within, identity_);
  for (int distance = 1; distance < lanes; distance *= 2) {
    within = Combine(code_.CreateShuffleVector(
                         identity_, within, llvm::createSequentialMask(lanes - distance, lanes, 0)),
                     within);
  }
  llvm::Value* before = code_.Get(partial_);
  code_.Set(partial_, Combine(before, code_.CreateShuffleVector(
                                          within, llvm::SmallVector<int, 16>(lanes, lanes - 1))));
  return Leave(Combine(before, within));
}

llvm::Value* Accumulator::Result() { return Leave(State()); }

llvm::Value* Accumulator::ResultAcrossLanes() {
  llvm::Value* state = State();
  const unsigned lanes = llvm::cast<llvm::FixedVectorType>(state->getType())->getNumElements();
  for (unsigned half = lanes / 2; half > 0; half /= 2) {
    llvm::Value* low = code_.CreateShuffleVector(state, llvm::createSequentialMask(0, half, 0));
    llvm::Value* high = code_.CreateShuffleVector(state, llvm::createSequentialMask(half, half, 0));
    state = Combine(low, high);
  }
  return Leave(code_.CreateExtractElement(state, uint64_t{0}));
}

}  // namespace subjit::cpu
