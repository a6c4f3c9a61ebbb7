// Chooses what a forward pass saves for the backward one, which computes the rest again.
//
// Saving a value costs its memory traffic, and computing it again costs its arithmetic and needs
// its operands. The cheapest choice is a minimum cut between the arguments and the cotangents'
// readers.
#ifndef SUBJIT_COMPILER_TRANSFORMS_VJP_RESIDUALS_H_
#define SUBJIT_COMPILER_TRANSFORMS_VJP_RESIDUALS_H_

#include <span>
#include <vector>

#include "compiler/ir/function.h"

namespace subjit::vjp {

// Whether gradients compare it with its operands, so that the launch that has those must compute
// it. Another launch may round them otherwise.
bool IsExtreme(const ir::Instruction& instruction);

// `backward` computes gradients from arguments and from `cotangents`, which are Parameters.
// `attentions` are as in Backprop. Gives a part of `savable`.
std::vector<ir::Id> ChooseSaved(const ir::Function& backward, std::span<const ir::Id> cotangents,
                                std::span<const ir::Id> attentions,
                                std::span<const ir::Id> savable);

}  // namespace subjit::vjp

#endif  // SUBJIT_COMPILER_TRANSFORMS_VJP_RESIDUALS_H_
