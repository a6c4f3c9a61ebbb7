// Decides which values are computed once, as roots, and which are recomputed inside each reader.
//
// A root lives in a buffer unless all its readers end up in its own kernel. Everything else is a
// leaf (a Parameter, a Literal or an Iota) or is inlined.

#ifndef SUBJIT_COMPILER_FUSION_ROOTS_H_
#define SUBJIT_COMPILER_FUSION_ROOTS_H_

#include <vector>

#include "compiler/ir/function.h"

namespace subjit::fusion {

inline constexpr int kMaxInlinedPieces = 4;  // Of a Concat.

// Per instruction: whether it is the same in every run and for every shape, and so can be kept.
// An output is written anew in each run.
std::vector<bool> FindConstants(const ir::Function& function, const std::vector<bool>& is_output);

// Per instruction: whether it is a root. Every output is.
std::vector<bool> ChooseRoots(const ir::Function& function, const std::vector<bool>& is_output,
                              const std::vector<bool>& is_constant);

inline bool IsView(const ir::Instruction& instruction) {
  return instruction.Is<ir::View>() || instruction.Is<ir::Reshape>();
}

// Whether it is a leaf that has a buffer.
bool IsInMemory(const ir::Instruction& instruction);

// Whether the elements of `literal` are all one scalar, which a kernel can hold as a constant.
bool IsSplat(const ir::Literal& literal);

}  // namespace subjit::fusion

#endif  // SUBJIT_COMPILER_FUSION_ROOTS_H_
