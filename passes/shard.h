// Makes one rank's share of a model, from the axes that the user names.
//
//   y = MatMul(x, w)   with {"w", 1}   ->   y = MatMul(x, subjit.Whole(w, 32))
//
// A named weight keeps only the rank's part, and a named input or output is that part. The nodes
// still speak of whole tensors, and lowering shares out their work
// (compiler/ops/native/mark_ops.h).
#ifndef SUBJIT_PASSES_SHARD_H_
#define SUBJIT_PASSES_SHARD_H_

#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "graph/graph.h"

namespace subjit {

// A name, in which * stands for any text, and an axis, which may count from the end.
using ShardRule = std::pair<std::string, int>;

// Requires a sorted graph, and gives one. Refuses a rule that names nothing. A graph that is a
// share already stays as it is, if it is that of this rank.
absl::StatusOr<Graph> ShardGraph(Graph graph, std::span<const ShardRule> rules, int rank,
                                 int ranks);

// Copies the weights that lie in mapped files into the process's own memory.
absl::Status CopyMappedWeights(Graph& graph);

}  // namespace subjit

#endif  // SUBJIT_PASSES_SHARD_H_
