// Turns some of a graph's nodes into a graph of their own.

#ifndef SUBJIT_PASSES_OUTLINE_H_
#define SUBJIT_PASSES_OUTLINE_H_

#include <span>
#include <vector>

#include "graph/graph.h"

namespace subjit {

// A Launch node that computes `outputs` with the nodes at `positions`, which ascend and must all be
// in the op table. Time is linear in their number.
//
// A constant that shapes the code is baked into the body, and any other is a constant argument. An
// argument keeps its declared type only if `is_checked` holds for it, since the shapes that a model
// states for its inner values are often stale.
GraphNode Outline(const Graph& graph, std::span<const int> positions,
                  std::span<const ValueId> outputs, const std::vector<bool>& is_checked);

}  // namespace subjit

#endif  // SUBJIT_PASSES_OUTLINE_H_
