// The parts of a Scan node.

#ifndef SUBJIT_COMPILER_OPS_ONNX_SCAN_H_
#define SUBJIT_COMPILER_OPS_ONNX_SCAN_H_

#include <optional>

#include "graph/graph.h"

namespace subjit::ops {

// The node's inputs, and its body's, are the states, the sequences and then the captures. The
// body's outputs are the states and then the rows to stack, and the node may leave out its last
// ones.
struct ScanParts {
  const Graph* body = nullptr;
  int states = 0;
  int sequences = 0;
  int stacked = 0;
};

// Nothing unless `node` is a Scan of opset 9 or later whose body fits it.
std::optional<ScanParts> PartsOfScan(const GraphNode& node);

}  // namespace subjit::ops

#endif  // SUBJIT_COMPILER_OPS_ONNX_SCAN_H_
