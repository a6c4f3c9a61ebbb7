// Computes large 3x3 convolutions with a quarter of the products, by Winograd's F(4x4, 3x3).

#ifndef SUBJIT_COMPILER_FUSION_WINOGRAD_H_
#define SUBJIT_COMPILER_FUSION_WINOGRAD_H_

#include "absl/status/statusor.h"
#include "compiler/ir/function.h"

namespace subjit::fusion {

// It takes float32 convolutions with constant weights, which are transformed once, and the
// gradients of large ones.
absl::StatusOr<ir::Function> UseWinograd(ir::Function function);

}  // namespace subjit::fusion

#endif  // SUBJIT_COMPILER_FUSION_WINOGRAD_H_
