// Structured control flow, variables and index arithmetic over LLVM's IRBuilder, for the body of
// one CpuKernel. Only the CPU emitters include this.

#ifndef SUBJIT_COMPILER_CPU_EMIT_CODE_H_
#define SUBJIT_COMPILER_CPU_EMIT_CODE_H_

#include <span>
#include <vector>

#include "compiler/ir/dim.h"
#include "compiler/target/target.h"
#include "llvm/IR/IRBuilder.h"

namespace subjit::cpu {

// An int64 in the generated code. Arithmetic on constants folds.
class Int {
 public:
  Int() = default;
  Int(llvm::IRBuilderBase& builder, llvm::Value* value) : builder_(&builder), value_(value) {}

  llvm::Value* value() const { return value_; }
  bool Is(int64_t constant) const;

  // Division takes operands that are not negative.
  friend Int operator+(Int a, Int b);
  friend Int operator-(Int a, Int b);
  friend Int operator*(Int a, Int b);
  friend Int operator/(Int a, Int b);
  friend Int operator%(Int a, Int b);
  friend Int Min(Int a, Int b);
  friend llvm::Value* operator<(Int a, Int b);

 private:
  llvm::IRBuilderBase* builder_ = nullptr;
  llvm::Value* value_ = nullptr;
};

class Code : public llvm::IRBuilder<> {
 public:
  Code(const Target& target, llvm::Function& function, int buffer_count, int parameter_count);

  // Returns from the function, and turns its variables into SSA values.
  void Finish();

  const Target& target() const { return target_; }
  llvm::Value* buffer(int index) const { return buffers_[index]; }
  llvm::Value* scratch() const;

  // A constant or a parameter.
  Int operator()(Dim size);

  llvm::AllocaInst* Variable(llvm::Value* initial);
  llvm::Value* Get(llvm::AllocaInst* variable);
  void Set(llvm::AllocaInst* variable, llvm::Value* value);
  llvm::Value* StackArray(llvm::Type* element, int count);
  // The address of a constant of this type whose bits are all zero.
  llvm::Value* Zeros(llvm::Type* type);

  // Plain accesses, which assume no alignment.
  llvm::Value* Element(llvm::Type* element, llvm::Value* base, Int index);
  llvm::Value* Read(llvm::Type* type, llvm::Value* address);
  void Write(llvm::Value* value, llvm::Value* address);

  // Only the lanes of `mask` touch memory. The others are read as zeros.
  llvm::Value* ReadMasked(llvm::Type* type, llvm::Value* address, llvm::Value* mask);
  void WriteMasked(llvm::Value* value, llvm::Value* address, llvm::Value* mask);

  // a * b + c, which for floats rounds once.
  llvm::Value* MultiplyAdd(llvm::Value* a, llvm::Value* b, llvm::Value* c);

  // Whether the function may use an extension, and runs only on processors that have it.
  bool is_extended() const { return function_.hasFnAttribute("target-features"); }

  // Transposes the n vectors of n lanes at `tile`.
  void Transpose(llvm::Type* row_type, llvm::Value* tile, int n);

  // Writes past the caches if `value` is a wide vector and `address` is aligned for it.
  void Stream(llvm::Value* value, llvm::Value* address);
  // Any address will do. The values are LLVM's localities.
  enum class Cache : uint8_t { kFirst = 3, kSecond = 2 };
  void Prefetch(llvm::Value* address, Cache cache = Cache::kSecond);

  void If(
      llvm::Value* condition, llvm::function_ref<void()> body,
      llvm::function_ref<void()> otherwise = [] {});
  // A `hot` loop gets first choice of the registers, even over loops that are nested deeper.
  void For(Int begin, Int end, Int step, llvm::function_ref<void(Int)> body, bool hot = false);

  // Splits a row-major position into coordinates.
  std::vector<Int> Unflatten(Int position, std::span<const Dim> extents);

  // Walks the kernel's range of units over `extents`, in runs along the last of them. The body gets
  // the other coordinates, and the bounds of the run.
  void ForEachRun(std::span<const Dim> extents,
                  llvm::function_ref<void(std::span<const Int>, Int, Int)> body);

 private:
  llvm::BasicBlock* NewBlock(const char* name);
  llvm::AllocaInst* Allocate(llvm::Type* type);
  llvm::Value* Opaque(llvm::Value* mask, llvm::Type* moved);

  const Target& target_;
  llvm::Function& function_;
  std::vector<llvm::Value*> buffers_;
  std::vector<llvm::Value*> parameters_;
  std::vector<llvm::AllocaInst*> variables_;
  bool streamed_ = false;
};

}  // namespace subjit::cpu

#endif  // SUBJIT_COMPILER_CPU_EMIT_CODE_H_
