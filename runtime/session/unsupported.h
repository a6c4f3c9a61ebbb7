// Nodes that can neither be compiled nor run on the host.

#ifndef SUBJIT_RUNTIME_SESSION_UNSUPPORTED_H_
#define SUBJIT_RUNTIME_SESSION_UNSUPPORTED_H_

#include <memory>

#include "absl/status/status.h"
#include "graph/graph.h"
#include "runtime/session/node_runner.h"

namespace subjit {

// For a node of a partitioned graph. The error has the reason.
absl::Status CheckSupported(const GraphNode& node);

// The error lists all such nodes, those in bodies too.
absl::Status CheckRunnable(const Graph& graph);

// Stands in for such a node in a graph that is only explained. It infers nothing, and fails to run.
std::unique_ptr<const NodeRunner> MakeRefusingRunner(absl::Status reason);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_SESSION_UNSUPPORTED_H_
