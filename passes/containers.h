// Finds the nodes that may meet a sequence or an optional value, though their ops are compiled for
// tensors. The types of inner values are only hints, so it goes by what makes each.

#ifndef SUBJIT_PASSES_CONTAINERS_H_
#define SUBJIT_PASSES_CONTAINERS_H_

#include <vector>

#include "graph/graph.h"

namespace subjit {

// Whether the graph, or a body in it, declares or makes a sequence or an optional value.
bool HasContainers(const Graph& graph);

// For one graph of a model that has containers. A body's inputs may be such.
std::vector<bool> NodesThatMayTakeContainers(const Graph& graph, bool is_outermost);

}  // namespace subjit

#endif  // SUBJIT_PASSES_CONTAINERS_H_
