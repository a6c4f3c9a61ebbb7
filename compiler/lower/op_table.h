// The ops that can be compiled.

#ifndef SUBJIT_COMPILER_LOWER_OP_TABLE_H_
#define SUBJIT_COMPILER_LOWER_OP_TABLE_H_

#include <span>

#include "absl/status/statusor.h"
#include "compiler/ops/op_info.h"
#include "graph/graph.h"

namespace subjit::ops {

// Every row, by name and then by opset.
std::span<const OpInfo* const> AllOps();

// The row for `node`. An error says why there is none, without naming the node: Unimplemented for
// an unknown op, opset or feature, or for a Scan that cannot be a counted loop, and InvalidArgument
// if one of ONNX's ops has a wrong number of inputs or outputs, or an attribute that it lacks.
absl::StatusOr<const OpInfo*> FindOp(const GraphNode& node);

// Those of the node's row, or the defaults if it has none. What a Scan must know at compile time
// follows from its body.
OpTraits TraitsOf(const GraphNode& node);

}  // namespace subjit::ops

#endif  // SUBJIT_COMPILER_LOWER_OP_TABLE_H_
