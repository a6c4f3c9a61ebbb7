// What the two emitters of attention share: scratch arrays, the online softmax, and the stores.

#ifndef SUBJIT_COMPILER_CPU_EMIT_ATTENTION_H_
#define SUBJIT_COMPILER_CPU_EMIT_ATTENTION_H_

#include <vector>

#include "compiler/cpu/emit/scope.h"
#include "compiler/cpu/math/lanes.h"
#include "compiler/cpu/schedule/attention.h"
#include "compiler/kernel/attention.h"

namespace subjit::cpu {

class AttentionEmitter {
 protected:
  using Array = AttentionScratch::Array;

  AttentionEmitter(Code& code, const kernel::Kernel& kernel, AttentionScratch scratch);

  // With one lane, these are scalars.
  llvm::Type* Floats(int lanes) const;
  llvm::Type* Integers(int lanes) const;
  Lanes Splat(double number, int lanes) const;
  Lanes Spread(llvm::Value* scalar, int lanes) const;
  llvm::Value* Narrow(Int position) const;
  Int Widen(llvm::Value* position) const;

  llvm::Value* At(const Array& array, Int line, Int element) const;
  llvm::Value* At(const Array& array, Int line) const { return At(array, line, code_(0)); }
  Lanes Read(llvm::Value* address, int lanes) const;

  int64_t Extent(int axis) const { return kernel_.extents[axis].value(); }
  kernel::NodeId Query(int dot) const { return kernel_[parts_.dots[dot]].operands[0]; }
  kernel::NodeId Key(int dot) const { return kernel_[parts_.dots[dot]].operands[1]; }

  // Evaluates one node, with what it needs.
  llvm::Value* Evaluate(Scope& scope, kernel::NodeId id) const;
  // Evaluates what the bound axes allow of each pair's nodes and of the addresses of lines.
  void Hoist(Scope& scope) const;
  // Reports the faults that depend on the key, or the others.
  void CheckIndices(Scope& scope, bool by_key) const;

  // Copies a query, a key or a value as floats, with zeros up to a whole vector.
  void CopyLine(const Scope& scope, kernel::NodeId load, int axis, llvm::Value* to) const;

  // Works out the bounds of the row that `scope` is at, and keeps them at this place of each array.
  struct Bounds {
    Int first;
    Int end;
    Int plain_first;
    Int plain_end;
  };
  Bounds KeepBounds(Scope& scope, Int line, Int element) const;
  // `score` at `keys`, with its bias or hidden. `read` gives an array's bounds in the same lanes.
  Lanes Masked(Lanes score, Lanes keys, llvm::function_ref<Lanes(const Array&)> read) const;

  // What stands for the score of a key that is not seen.
  double Hidden() const;
  static Lanes Larger(Lanes x, Lanes maximum) { return Select(x > maximum, x, maximum); }
  // What is taken from each score. A row with no score yet gets weights of 0.
  static Lanes Shift(Lanes maximum);
  Lanes Exp(Lanes x) const;

  // Stores the results of the row that `scope` is at.
  void FinishRow(const Scope& scope, llvm::Value* sums, Lanes maximum, Lanes total) const;

  Code& code_;
  const kernel::Kernel& kernel_;
  const kernel::Attention parts_;
  const kernel::Analysis analysis_;
  const AttentionScratch scratch_;
  const int lanes_;  // Of one register.
  const int dots_;
};

}  // namespace subjit::cpu

#endif  // SUBJIT_COMPILER_CPU_EMIT_ATTENTION_H_
