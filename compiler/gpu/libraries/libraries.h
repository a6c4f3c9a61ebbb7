// Hands products and convolutions to NVIDIA's libraries, where those are faster than generated
// kernels by more than it costs to run an epilogue on its own. docs/gpu.md lists the limits.

#ifndef SUBJIT_COMPILER_GPU_LIBRARIES_LIBRARIES_H_
#define SUBJIT_COMPILER_GPU_LIBRARIES_LIBRARIES_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/gpu/libraries/configs.h"
#include "compiler/ir/function.h"
#include "compiler/kernel/plan.h"
#include "compiler/target/target.h"

namespace subjit::gpu {

// Turns Convolutions into Calls of cuDNN, between transposes.
absl::StatusOr<ir::Function> UseLibraryConvolutions(const Target& target, ir::Function function);

// It looks only at the dtype and the extents.
bool LibraryIsFaster(const Target& target, const LibraryProduct& product);

// Has the last word on a product that is large enough for either answer, given the best guess.
using LibraryChoice = absl::FunctionRef<bool(const kernel::Dispatch&, bool guess)>;

// Turns contractions into calls of cuBLASLt, each followed by a map if it has an epilogue.
void UseLibraryProducts(const Target& target, LibraryChoice calls, kernel::Plan& plan);

}  // namespace subjit::gpu

#endif  // SUBJIT_COMPILER_GPU_LIBRARIES_LIBRARIES_H_
