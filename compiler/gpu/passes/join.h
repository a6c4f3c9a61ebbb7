// Several kernels in one launch.

#ifndef SUBJIT_COMPILER_GPU_PASSES_JOIN_H_
#define SUBJIT_COMPILER_GPU_PASSES_JOIN_H_

#include <optional>
#include <span>

#include "absl/functional/function_ref.h"
#include "compiler/kernel/plan.h"

namespace subjit::gpu {

bool Writes(const kernel::Dispatch& dispatch, kernel::BufferId buffer);

// Whether neither writes memory that the other uses. Both may report faults.
bool AreIndependent(const kernel::Dispatch& a, const kernel::Dispatch& b, const kernel::Plan& plan);

// Whether two contractions differ only in the buffers of their right operands, and their epilogues.
bool HaveOneLoop(const kernel::Dispatch& a, const kernel::Dispatch& b);

// Gives each of `dispatches` the sources of them all, and the buffers that any of their nodes
// names.
void ShareBuffers(std::span<kernel::Dispatch* const> dispatches);

// The first, with the kernels of the others as its parts.
kernel::Dispatch Join(std::span<kernel::Dispatch> group, kernel::Joint joint);

// Puts first the dispatches that run once, so that they come between no others.
void HoistConstants(kernel::Plan& plan);

// Joins groups of independent dispatches that lie close together, at the place of their first.
// suits(first, next) must hold of each, the first included.
void JoinIndependent(
    kernel::Plan& plan, kernel::Joint joint,
    absl::FunctionRef<bool(const kernel::Dispatch&, const kernel::Dispatch&)> suits);

// A single kernel, shortly before the dispatch at `at`, that `suits` and can be moved down to it.
std::optional<size_t> FindMovable(const kernel::Plan& plan, size_t at,
                                  absl::FunctionRef<bool(const kernel::Dispatch&)> suits);

// Removes the stores of the dispatch at `at` to temporaries that nothing loads.
void RemoveUnreadStores(kernel::Plan& plan, size_t at);

}  // namespace subjit::gpu

#endif  // SUBJIT_COMPILER_GPU_PASSES_JOIN_H_
