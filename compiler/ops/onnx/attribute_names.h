// Which attributes each op has, in each opset.

#ifndef SUBJIT_COMPILER_OPS_ONNX_ATTRIBUTE_NAMES_H_
#define SUBJIT_COMPILER_OPS_ONNX_ATTRIBUTE_NAMES_H_

#include <string>

#include "absl/status/status.h"
#include "graph/graph.h"

namespace subjit::ops {

// The op's name in tables: after its domain and a dot, unless that is ONNX's own.
std::string QualifiedName(const GraphNode& node);

// Refuses an attribute that the node's op does not have in the node's opset, and names it. Names
// that start with "__" are annotations, as they are to ONNX's checker.
//
// Requires an op that subjit compiles or runs on the host, in that opset. FindOp calls this.
absl::Status CheckAttributeNames(const GraphNode& node);

}  // namespace subjit::ops

#endif  // SUBJIT_COMPILER_OPS_ONNX_ATTRIBUTE_NAMES_H_
