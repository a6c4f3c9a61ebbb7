// The GPU's passes from Plan to Plan, in the order in which they run.

#ifndef SUBJIT_COMPILER_GPU_PASSES_PASSES_H_
#define SUBJIT_COMPILER_GPU_PASSES_PASSES_H_

#include <cstdint>

#include "compiler/gpu/schedule/access.h"
#include "compiler/kernel/plan.h"
#include "compiler/ops/signature.h"
#include "compiler/target/target.h"

namespace subjit::gpu {

// A generated kernel is told of an unaligned argument, and a routine gets a copy.
void HandleUnalignedArguments(const Signature& signature, kernel::Plan& plan);

// A row that is longer than `run` is sorted in runs, which later kernels merge two by two.
void AddMergePasses(int64_t run, kernel::Plan& plan);

// Prepares the Dots of quantized operands. Two of int8, or of float8 for 16-bit results, lose their
// casts and get rows that matrix units can read. Weights that are dequantized for up to `most_rows`
// stay a prologue, in a packed product (schedule/packed.h) if they can. For more rows, or where
// matrix units can take them in no other way, each run widens them into a temporary.
void PrepareQuantizedDots(const Target& target, int64_t most_rows, kernel::Plan& plan);

// Makes `dispatch` a packed product, with copies that are appended to the plan, if it can.
bool TryPacking(kernel::Dispatch& dispatch, kernel::NodeId weights, kernel::Plan& plan);

// A copy in which the axes of `row` are contiguous, and each row starts a vector. It renumbers the
// reader's nodes.
kernel::Dispatch CopyWithPaddedRows(kernel::Dispatch& reader, kernel::NodeId operand, Axes row,
                                    kernel::Plan& plan);

// Matrix units are fed in vectors, which rows of an odd length do not start with. This pads the
// rows of a temporary, and copies another operand if it is constant or serves `fewest_products`.
// Both the rows and the other operand's side must be at least `shortest`.
void PadRows(const Target& target, int64_t shortest, int64_t fewest_products, kernel::Plan& plan);

// Gives each contraction or reduction whose operand cannot be read in whole vectors a copy
// that can. A convolution's filters are the usual case: their taps are contiguous, and the image's
// channels. One that is no constant must be read many times, and serve `fewest_products`.
void PackWeights(const Target& target, int64_t fewest_products, kernel::Plan& plan);

// Moves the axis that a kernel's accesses run along to the end of its group, where neighbouring
// threads walk it. A tiled contraction's axes become batch, m, n | k.
void OrderAxes(const Target& target, kernel::Plan& plan);

// Merges two products of one left operand, if the epilogue of the second reads the first's results
// point for point, as in a gated MLP. They must be GEMVs, or GEMMs on matrix units with at least
// `fewest_results`.
void FuseGates(const Target& target, int64_t fewest_results, kernel::Plan& plan);

// Joins GEMMs on matrix units that follow each other and differ only in their right operands and
// their epilogues, as the projections to queries, keys and values do. One grid fills a GPU better
// than three in turn.
void FuseSiblings(const Target& target, kernel::Plan& plan);

// Joins neighbouring reductions along the rows and down the columns of one tensor, if it has at
// least `large_bytes`.
void InterleaveReductions(const Target& target, int64_t large_bytes, kernel::Plan& plan);

// Joins GEMVs of the same vectors, and then gives them the kernel that computes those, such as a
// norm, if it is cheap enough for each block to repeat.
void FuseGemvs(const Target& target, kernel::Plan& plan);

// Joins small maps and scatters that do not depend on each other, since their time is all launch.
void JoinSmallKernels(const Target& target, kernel::Plan& plan);

}  // namespace subjit::gpu

#endif  // SUBJIT_COMPILER_GPU_PASSES_PASSES_H_
