// The process's subgraphs, by compilation key.
//
// The registry holds bodies weakly. A Launch node owns its body, so a key lives for as long as a
// node or a LaunchOp uses it. Bodies with equal keys are equal up to names.
//
// Thread-safe.

#ifndef SUBJIT_CACHE_SUBGRAPH_REGISTRY_H_
#define SUBJIT_CACHE_SUBGRAPH_REGISTRY_H_

#include <memory>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "support/digest.h"

namespace subjit {

// Requires that `key` is the compilation key of `body`.
void RegisterSubgraph(const Digest& key, const std::shared_ptr<const Graph>& body);

// Any living body with this key, or NotFound.
absl::StatusOr<std::shared_ptr<const Graph>> FindSubgraph(const Digest& key);

}  // namespace subjit

#endif  // SUBJIT_CACHE_SUBGRAPH_REGISTRY_H_
