// Names a kernel by the nodes that it computes.

#ifndef SUBJIT_RUNTIME_REPORT_FUSED_NODES_H_
#define SUBJIT_RUNTIME_REPORT_FUSED_NODES_H_

#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace subjit::report {

// A nameless node goes by its first output.
std::string NameOf(const Graph& graph, const GraphNode& node);

// Whether its op only rearranges or converts elements.
bool OnlyMoves(const GraphNode& node);

// Each list has no repeats, and starts with the leading node: the last product, or else the first
// reduction, gather or scatter, or else the first that does more than move elements. The others
// are its prologue and epilogue, and follow in the same order of rank.
struct FusedNodes {
  std::vector<std::string> ops;
  std::vector<std::string> names;
};

// With `ops_by_name`, a node's op is its name less any "_N" at the end, as in PyTorch's graphs.
FusedNodes DescribeFused(const Graph& body, std::span<const int> sources, bool ops_by_name);

}  // namespace subjit::report

#endif  // SUBJIT_RUNTIME_REPORT_FUSED_NODES_H_
