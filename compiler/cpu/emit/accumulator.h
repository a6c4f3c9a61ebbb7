// The running value of a Reduce, a Scan or a Dot.

#ifndef SUBJIT_COMPILER_CPU_EMIT_ACCUMULATOR_H_
#define SUBJIT_COMPILER_CPU_EMIT_ACCUMULATOR_H_

#include "compiler/cpu/emit/code.h"
#include "compiler/kernel/kernel.h"

namespace subjit::cpu {

class Accumulator {
 public:
  // Starts at the identity, in each of `lanes` lanes, or as a scalar if that is 0. If `blocked`, a
  // float sum has a float64 total, which EndBlock adds to.
  Accumulator(Code& code, const kernel::Node& node, int lanes, bool blocked);

  // If there is a `mask`, its lanes alone take part.
  void Add(llvm::Value* value, llvm::Value* mask);
  void AddProduct(llvm::Value* a, llvm::Value* b, llvm::Value* mask);
  void EndBlock();

  // Takes the lanes in their order, and returns the result after each.
  llvm::Value* AddInOrder(llvm::Value* value, llvm::Value* mask);

  // Lane by lane, and with the lanes combined.
  llvm::Value* Result();
  llvm::Value* ResultAcrossLanes();

 private:
  llvm::Value* Enter(llvm::Value* value);
  llvm::Value* Leave(llvm::Value* state);
  llvm::Value* Combine(llvm::Value* a, llvm::Value* b);
  void Update(llvm::Value* after, llvm::Value* mask);
  llvm::Value* State() { return code_.Get(total_ != nullptr ? total_ : partial_); }

  Code& code_;
  Fn fn_;
  DType dtype_;
  bool ordered_bits_;  // The state is an integer that orders as the float does.
  bool widened_;       // The state is a float64.
  llvm::Value* identity_;
  llvm::AllocaInst* partial_;
  llvm::AllocaInst* total_ = nullptr;
};

}  // namespace subjit::cpu

#endif  // SUBJIT_COMPILER_CPU_EMIT_ACCUMULATOR_H_
