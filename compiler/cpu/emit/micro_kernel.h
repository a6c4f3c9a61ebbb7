// The arithmetic of a register tile: how one step along k unpacks what it loads, and multiplies it.

#ifndef SUBJIT_COMPILER_CPU_EMIT_MICRO_KERNEL_H_
#define SUBJIT_COMPILER_CPU_EMIT_MICRO_KERNEL_H_

#include <cstdint>
#include <vector>

#include "compiler/cpu/emit/code.h"
#include "compiler/cpu/schedule/schedule.h"

namespace subjit::cpu {

class MicroKernel {
 public:
  // One outer product of a step.
  struct Term {
    enum class Half : uint8_t { kBoth, kLow, kHigh };  // Of a word, or of each pair in it.

    int row_offset = 0;  // In elements along k, as is the next.
    int panel_offset = 0;
    int shift = 0;  // Of the bits in each byte of a panel's word.
    Half half = Half::kBoth;
  };

  // `products` is the most that one accumulator takes, if that is known.
  MicroKernel(Code& code, const TileSchedule& schedule, DType rows, DType panel, Dim products);

  std::vector<Term> Terms(int unroll) const;

  // What one lane loads.
  llvm::Type* RowType() const { return LoadedType(rows_); }
  llvm::Type* PanelType() const {
    return kind_ == Kind::kShorts ? code_.getInt16Ty() : LoadedType(panel_);
  }

  // Both take vectors of that.
  llvm::Value* UnpackRow(llvm::Value* loaded, const Term& term) const;
  llvm::Value* UnpackPanel(llvm::Value* loaded, const Term& term) const;

  // An accumulator starts with all bits zero.
  llvm::Type* AccumulatorType() const;
  llvm::Value* Accumulate(llvm::Value* row, llvm::Value* panel, llvm::Value* accumulator) const;
  // As floats, or as int32 for bytes.
  llvm::Value* Sums(llvm::Value* accumulator) const;

 private:
  enum class Kind : uint8_t {
    kElements,
    kNativePairs,
    kUnpackedPairs,
    kNativeBytes,
    // The even and the odd bytes as 16 bits each, since the instruction for bytes saturates.
    kWidenedBytes,
    kShorts,
    // That instruction, where the panel has 4 bits or fewer. The second also adds in 16 bits.
    kSmallBytes,
    kFewSmallBytes,
  };

  int bits() const { return 32 / schedule_.unroll; }
  llvm::Type* LoadedType(DType dtype) const;
  llvm::Type* Vector(llvm::Type* element, int per_lane = 1) const;
  llvm::Value* Unpack(DType dtype, llvm::Value* loaded, Term::Half half) const;
  llvm::Value* MultiplyPairsOfShorts(llvm::Value* a, llvm::Value* b) const;

  Code& code_;
  const TileSchedule& schedule_;
  DType rows_;
  DType panel_;
  Kind kind_ = Kind::kElements;
};

}  // namespace subjit::cpu

#endif  // SUBJIT_COMPILER_CPU_EMIT_MICRO_KERNEL_H_
