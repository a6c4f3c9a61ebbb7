// Writes the function that one rank runs: each instruction on its parts, and the collectives
// between them. With w split along its rows, on rank 1 of 2:
//
//   x: [8,64]  w: [64,32]          x: [8,64]  w: [32,32]
//   y = Dot(x, w)            ->    y = AllReduce(Dot(x[:, 32:], w))
//
// A collective comes right after the instruction that makes its value, so that later ones can run
// beside it.
#ifndef SUBJIT_COMPILER_TRANSFORMS_SHARD_LOCALIZE_H_
#define SUBJIT_COMPILER_TRANSFORMS_SHARD_LOCALIZE_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/builder/builder.h"
#include "compiler/transforms/shard/propagate.h"

namespace subjit::shard {

// Gives the outputs. `parameters` gives this rank's value of a Parameter, by its id.
std::vector<ops::Value> Localize(ir::Builder& builder, const ir::Function& function,
                                 const Plan& plan, Ranks ranks,
                                 absl::FunctionRef<ops::Value(ir::Id)> parameters);

}  // namespace subjit::shard

#endif  // SUBJIT_COMPILER_TRANSFORMS_SHARD_LOCALIZE_H_
