// Finds the operands of Dots that are floats made of bytes, as quantized weights are. They are
// computed where the Dot reads them, whatever that costs, since storing them would take several
// times the memory.

#ifndef SUBJIT_COMPILER_FUSION_DEQUANTIZED_H_
#define SUBJIT_COMPILER_FUSION_DEQUANTIZED_H_

#include <cstdint>
#include <vector>

#include "compiler/ir/function.h"

namespace subjit::fusion {

enum class Dequantizing : uint8_t {
  kNone,
  kStep,    // It is inlined.
  kStored,  // Bytes or scales that the function computes.
};

// Per instruction.
std::vector<Dequantizing> FindDequantizing(const ir::Function& function);

}  // namespace subjit::fusion

#endif  // SUBJIT_COMPILER_FUSION_DEQUANTIZED_H_
