#include "compiler/cpu/emit/micro_kernel.h"

#include <utility>

#include "compiler/cpu/math/math.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IntrinsicsX86.h"

namespace subjit::cpu {

using Half = MicroKernel::Term::Half;

MicroKernel::MicroKernel(Code& code, const TileSchedule& schedule, DType rows, DType panel,
                         Dim products)
    : code_(code), schedule_(schedule), rows_(rows), panel_(panel) {
  if (schedule.words == Words::kNone) return;
  if (schedule.words == Words::kShorts) {
    kind_ = Kind::kShorts;
  } else if (!IsByte(rows)) {
    kind_ = code.is_extended() ? Kind::kNativePairs : Kind::kUnpackedPairs;
  } else if (code.is_extended()) {
    kind_ = Kind::kNativeBytes;
  } else if (bits() == 8 || code.target().isa == Isa::kNeon) {
    kind_ = Kind::kWidenedBytes;
  } else {
    // Each half of a lane takes half of the products.
    const int64_t largest = int64_t{128} * ((1 << bits()) - 1);
    const bool fits = !products.varies() && products.value() / 2 * largest <= INT16_MAX;
    kind_ = fits ? Kind::kFewSmallBytes : Kind::kSmallBytes;
  }
}

std::vector<MicroKernel::Term> MicroKernel::Terms(int unroll) const {
  std::vector<Term> terms;
  if (kind_ == Kind::kElements) {
    for (int i = 0; i < unroll; ++i) terms.push_back({i, i});
    return terms;
  }
  if (kind_ == Kind::kShorts) return {{0, 0, 0, Half::kHigh}, {2, 2, 0, Half::kLow}};
  const int per_word = 4 / SizeOf(rows_);
  const bool in_halves = kind_ == Kind::kUnpackedPairs || kind_ == Kind::kWidenedBytes;
  for (int i = 0; i < unroll / per_word; ++i) {
    // AVX512-BF16 adds a pair's high half first.
    terms.push_back({i * per_word, 0, i * bits(), in_halves ? Half::kHigh : Half::kBoth});
    if (in_halves) terms.push_back({i * per_word, 0, i * bits(), Half::kLow});
  }
  return terms;
}

llvm::Type* MicroKernel::LoadedType(DType dtype) const {
  return kind_ == Kind::kElements ? MemoryType(code_.getContext(), dtype) : code_.getInt32Ty();
}

llvm::Type* MicroKernel::Vector(llvm::Type* element, int per_lane) const {
  return llvm::FixedVectorType::get(element, schedule_.lanes * per_lane);
}

llvm::Value* MicroKernel::Unpack(DType dtype, llvm::Value* loaded, Half half) const {
  if (kind_ == Kind::kElements) return FromMemory(code_, dtype, loaded);
  if (kind_ == Kind::kShorts) {
    return code_.CreateIntCast(
        code_.CreateBitCast(loaded, Vector(code_.getIntNTy(8 * SizeOf(dtype)), 2)),
        Vector(code_.getInt16Ty(), 2), IsSigned(dtype));
  }
  if (half == Half::kBoth) return loaded;
  if (kind_ == Kind::kUnpackedPairs) {
    return code_.CreateBitCast(
        half == Half::kLow ? code_.CreateShl(loaded, 16) : code_.CreateAnd(loaded, 0xffff0000),
        Vector(code_.getFloatTy()));
  }
  llvm::Value* shorts = code_.CreateBitCast(loaded, Vector(code_.getInt16Ty(), 2));
  if (IsSigned(dtype))
    return code_.CreateAShr(half == Half::kLow ? code_.CreateShl(shorts, 8) : shorts, 8);
  return half == Half::kLow ? code_.CreateAnd(shorts, 0xff) : code_.CreateLShr(shorts, 8);
}

llvm::Value* MicroKernel::UnpackRow(llvm::Value* loaded, const Term& term) const {
  return Unpack(rows_, loaded, term.half);
}

llvm::Value* MicroKernel::UnpackPanel(llvm::Value* loaded, const Term& term) const {
  if (kind_ != Kind::kElements && bits() < 8) {
    if (term.shift > 0) loaded = code_.CreateLShr(loaded, term.shift);
    loaded = code_.CreateAnd(loaded, uint64_t{0x01010101} * ((1U << bits()) - 1));
  }
  return Unpack(panel_, loaded, term.half);
}

llvm::Type* MicroKernel::AccumulatorType() const {
  if (kind_ == Kind::kFewSmallBytes) return Vector(code_.getInt16Ty(), 2);
  const bool has_bytes = kind_ != Kind::kElements && IsByte(panel_);
  return Vector(RegisterType(code_.getContext(), has_bytes ? DType::kInt32 : rows_));
}

llvm::Value* MicroKernel::MultiplyPairsOfShorts(llvm::Value* a, llvm::Value* b) const {
  const Isa isa = code_.target().isa;
  if (isa != Isa::kNeon) {
    return code_.CreateIntrinsic(isa == Isa::kAvx512 ? llvm::Intrinsic::x86_avx512_pmaddw_d_512
                                                     : llvm::Intrinsic::x86_avx2_pmadd_wd,
                                 {}, {a, b});
  }
  llvm::Type* wide = Vector(code_.getInt32Ty(), 2);
  llvm::Value* products = code_.CreateMul(code_.CreateSExt(a, wide), code_.CreateSExt(b, wide));
  const auto every_other = [&](int first) {
    return code_.CreateShuffleVector(products, llvm::createStrideMask(first, 2, schedule_.lanes));
  };
  return code_.CreateAdd(every_other(0), every_other(1));
}

llvm::Value* MicroKernel::Accumulate(llvm::Value* row, llvm::Value* panel,
                                     llvm::Value* accumulator) const {
  if (kind_ == Kind::kElements || kind_ == Kind::kUnpackedPairs)
    return code_.MultiplyAdd(row, panel, accumulator);
  if (kind_ == Kind::kWidenedBytes || kind_ == Kind::kShorts)
    return code_.CreateAdd(accumulator, MultiplyPairsOfShorts(row, panel));
  if (kind_ == Kind::kNativePairs) {
    llvm::Type* pairs = Vector(code_.getBFloatTy(), 2);
    return code_.CreateIntrinsic(
        llvm::Intrinsic::x86_avx512bf16_dpbf16ps_512, {},
        {accumulator, code_.CreateBitCast(row, pairs), code_.CreateBitCast(panel, pairs)});
  }
  // The unsigned bytes come first.
  const auto [first, second] = IsSigned(rows_) ? std::pair(panel, row) : std::pair(row, panel);
  if (kind_ == Kind::kNativeBytes) {
    return code_.CreateIntrinsic(llvm::Intrinsic::x86_avx512_vpdpbusd_512, {},
                                 {accumulator, first, second});
  }
  llvm::Type* bytes = Vector(code_.getInt8Ty(), 4);
  llvm::Value* shorts = code_.CreateIntrinsic(
      code_.target().isa == Isa::kAvx512 ? llvm::Intrinsic::x86_avx512_pmaddubs_w_512
                                         : llvm::Intrinsic::x86_avx2_pmadd_ub_sw,
      {}, {code_.CreateBitCast(first, bytes), code_.CreateBitCast(second, bytes)});
  return code_.CreateAdd(accumulator, kind_ == Kind::kFewSmallBytes ? shorts : Sums(shorts));
}

llvm::Value* MicroKernel::Sums(llvm::Value* accumulator) const {
  llvm::Type* type = accumulator->getType();
  if (kind_ == Kind::kElements || type->getScalarSizeInBits() != 16) return accumulator;
  return MultiplyPairsOfShorts(accumulator, llvm::ConstantInt::get(type, 1));
}

}  // namespace subjit::cpu
