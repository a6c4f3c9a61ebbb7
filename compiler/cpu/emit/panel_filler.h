// Computes the second operand of a Dot into scratch memory, one block of one panel at a time.

#ifndef SUBJIT_COMPILER_CPU_EMIT_PANEL_FILLER_H_
#define SUBJIT_COMPILER_CPU_EMIT_PANEL_FILLER_H_

#include <vector>

#include "compiler/cpu/emit/scope.h"

namespace subjit::cpu {

class PanelFiller {
 public:
  PanelFiller(Code& code, const kernel::Kernel& kernel, const kernel::Analysis& analysis,
              const TileSchedule& schedule);

  DType dtype() const { return dtype_; }
  // How many elements of a panel a step along an inner axis passes.
  Int Stride(int axis) const;

  // Fills positions [begin, end) of the first inner axis, from `column` on. Returns the address
  // that position 0 would have.
  llvm::Value* Fill(const Scope& scope, Int column, Int begin, Int end) const;

 private:
  struct Place {
    llvm::Value* line;  // Of the panel, at position 0 of the axes that are not bound.
    Int first_column;
    Int end_column;
  };

  void FillFrom(int axis, const Scope& scope, const Place& place, Int begin, Int end) const;
  void FillTransposed(const Scope& scope, const Place& place, Int begin, Int end) const;
  llvm::Value* Evaluate(Scope& scope) const;
  llvm::Value* LoadPairs(const Scope& scope) const;

  Code& code_;
  const kernel::Kernel& kernel_;
  const TileSchedule& schedule_;
  kernel::NodeId operand_;
  std::vector<kernel::NodeId> needs_;
  int per_lane_;  // Elements.
  DType dtype_;
  llvm::Type* element_;
};

}  // namespace subjit::cpu

#endif  // SUBJIT_COMPILER_CPU_EMIT_PANEL_FILLER_H_
