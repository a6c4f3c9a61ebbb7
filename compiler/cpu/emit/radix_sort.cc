// A least-significant-digit radix sort of each row. Keys start in the order of their low halves, so
// only the high halves are sorted.

#include <vector>

#include "compiler/cpu/emit/emitters.h"
#include "compiler/cpu/emit/scope.h"

namespace subjit::cpu {
namespace {

using kernel::NodeId;

constexpr int kDigitBits = 8;
constexpr int kBuckets = 1 << kDigitBits;

class SortEmitter {
 public:
  SortEmitter(Code& code, const kernel::Kernel& kernel, int lanes)
      : code_(code),
        kernel_(kernel),
        analysis_(kernel),
        lanes_(lanes),
        sort_(FindSort(kernel)),
        digits_(SizeOf(kernel[sort_].dtype) / 2),
        key_(code.getIntNTy(2 * digits_ * kDigitBits)),
        counter_(code.getInt32Ty()),
        counts_(code.StackArray(counter_, digits_ * kBuckets)),
        length_(code(kernel.extents[1])) {}

  void Emit() {
    code_.ForEachRun({kernel_.extents.data(), 1}, [&](std::span<const Int>, Int begin, Int end) {
      code_.For(begin, end, code_(1), [&](Int row) {
        Scope scope(code_, kernel_, analysis_);
        scope.Bind(0, row);
        MakeKeys(scope);
        CountDigits();
        StoreKeys(scope, MoveKeys());
      });
    });
  }

 private:
  void ForEachKey(llvm::Value* keys, llvm::function_ref<void(Int, llvm::Value*)> body) {
    code_.For(code_(0), length_, code_(1),
              [&](Int i) { body(i, code_.Read(key_, code_.Element(key_, keys, i))); });
  }

  llvm::Value* Counts(Int digit) {
    return code_.Element(counter_, counts_, digit * code_(kBuckets));
  }
  llvm::Value* Shift(Int digit) {
    return code_.CreateTrunc(((digit + code_(digits_)) * code_(kDigitBits)).value(), key_);
  }
  llvm::Value* Counter(llvm::Value* counts, llvm::Value* key, llvm::Value* shift) {
    llvm::Value* bucket = code_.CreateAnd(code_.CreateLShr(key, shift), kBuckets - 1);
    return code_.Element(counter_, counts, Widened(bucket));
  }
  Int Widened(llvm::Value* value) { return {code_, code_.CreateZExt(value, code_.getInt64Ty())}; }

  // Returns what it was before.
  llvm::Value* Increment(llvm::Value* counter) {
    llvm::Value* before = code_.Read(counter_, counter);
    code_.Write(code_.CreateAdd(before, code_.getInt32(1)), counter);
    return before;
  }

  void MakeKeys(const Scope& scope) {
    const std::vector<NodeId> needs = analysis_.Needs(kernel_[sort_].operands);
    scope.ForLanes(1, code_(0), length_, lanes_, [&](Scope& lanes) {
      lanes.Evaluate(needs);
      code_.Write(lanes[needs.back()], code_.Element(key_, code_.scratch(), lanes.position(1)));
    });
  }

  void CountDigits() {
    llvm::Value* zeros =
        llvm::Constant::getNullValue(llvm::FixedVectorType::get(counter_, 4 * lanes_));
    code_.For(code_(0), code_(digits_ * kBuckets), code_(4 * lanes_),
              [&](Int i) { code_.Write(zeros, code_.Element(counter_, counts_, i)); });
    ForEachKey(code_.scratch(), [&](Int /*i*/, llvm::Value* key) {
      for (int digit = 0; digit < digits_; ++digit)
        Increment(Counter(Counts(code_(digit)), key, Shift(code_(digit))));
    });
  }

  // Returns where the sorted keys are. A digit that all keys share is skipped.
  llvm::Value* MoveKeys() {
    llvm::AllocaInst* full = code_.Variable(code_.scratch());
    llvm::AllocaInst* spare =
        code_.Variable(code_.Element(key_, code_.scratch(), length_ + code_(lanes_)));
    code_.For(code_(0), code_(digits_), code_(1), [&](Int digit) {
      llvm::Value* from = code_.Get(full);
      llvm::Value* to = code_.Get(spare);
      llvm::Value* counts = Counts(digit);
      llvm::Value* shift = Shift(digit);
      llvm::Value* alike = code_.Read(counter_, Counter(counts, code_.Read(key_, from), shift));
      code_.If(Widened(alike) < length_, [&] {
        TurnIntoStarts(counts);
        ForEachKey(from, [&](Int /*i*/, llvm::Value* key) {
          code_.Write(key,
                      code_.Element(key_, to, Widened(Increment(Counter(counts, key, shift)))));
        });
        code_.Set(full, to);
        code_.Set(spare, from);
      });
    });
    return code_.Get(full);
  }

  void TurnIntoStarts(llvm::Value* counts) {
    constexpr int kUnroll = 4;
    llvm::AllocaInst* start = code_.Variable(code_.getInt32(0));
    code_.For(code_(0), code_(kBuckets), code_(kUnroll), [&](Int first) {
      for (int i = 0; i < kUnroll; ++i) {
        llvm::Value* counter = code_.Element(counter_, counts, first + code_(i));
        llvm::Value* count = code_.Read(counter_, counter);
        code_.Write(code_.Get(start), counter);
        code_.Set(start, code_.CreateAdd(code_.Get(start), count));
      }
    });
  }

  void StoreKeys(const Scope& scope, llvm::Value* keys) {
    const NodeId store = kernel_.size() - 1;
    ForEachKey(keys, [&](Int i, llvm::Value* key) {
      Scope point = scope;
      point.Bind(1, i);
      point.Define(sort_, key);
      point.Evaluate(analysis_.Needs({&store, 1}, {&sort_, 1}));
      point.Run(store);
    });
  }

  Code& code_;
  const kernel::Kernel& kernel_;
  const kernel::Analysis analysis_;
  const int lanes_;
  const NodeId sort_;
  const int digits_;
  llvm::Type* const key_;
  llvm::Type* const counter_;
  llvm::Value* const counts_;  // Of each value of each digit.
  const Int length_;
};

}  // namespace

void EmitBody(Code& code, const kernel::Kernel& kernel, const RadixSort& schedule) {
  SortEmitter(code, kernel, schedule.lanes).Emit();
}

}  // namespace subjit::cpu
