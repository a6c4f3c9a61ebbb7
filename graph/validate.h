// Checks a graph's wiring. What the ops mean is not looked at.

#ifndef SUBJIT_GRAPH_VALIDATE_H_
#define SUBJIT_GRAPH_VALIDATE_H_

#include "absl/status/status.h"
#include "graph/graph.h"

namespace subjit {

// Checks that every value in use is defined exactly once, as an input, by its data or by a node,
// and puts the nodes in topological order. Nodes that are in order already stay so. An error names
// the value at fault, or the nodes of a cycle. Graphs in attributes are not entered.
absl::Status ValidateAndSort(Graph& graph);

}  // namespace subjit

#endif  // SUBJIT_GRAPH_VALIDATE_H_
