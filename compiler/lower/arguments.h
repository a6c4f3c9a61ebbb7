// A subgraph's arguments as primitives, and which numbers of a signature are sizes: those that one
// program may serve many values of. They are the extents that the graph leaves open, strides, and
// the elements of a short list of integers that determines shapes.

#ifndef SUBJIT_COMPILER_LOWER_ARGUMENTS_H_
#define SUBJIT_COMPILER_LOWER_ARGUMENTS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "compiler/builder/builder.h"
#include "compiler/ops/signature.h"
#include "graph/graph.h"

namespace subjit {

// Appends the argument's sizes, and sets them to 0. What is left is the same for a family of calls.
void TakeSizes(const GraphValue& input, ArgumentSignature& argument, std::vector<int64_t>& sizes);

// The reverse. It drops the sizes that it uses from the front.
void PutSizes(const GraphValue& input, ArgumentSignature& argument,
              std::span<const int64_t>& sizes);

// One value for each input. The thread's SizeRecorder, if it has one, gets the sizes as its inputs.
// With `bake_shapes` there are none.
absl::StatusOr<std::vector<ops::Value>> LowerArguments(ir::Builder& builder, const Graph& subgraph,
                                                       const Signature& signature,
                                                       bool bake_shapes);

}  // namespace subjit

#endif  // SUBJIT_COMPILER_LOWER_ARGUMENTS_H_
