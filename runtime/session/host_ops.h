// The ops that cannot be compiled, and that a Session runs on the host: one row per op.

#ifndef SUBJIT_RUNTIME_SESSION_HOST_OPS_H_
#define SUBJIT_RUNTIME_SESSION_HOST_OPS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "runtime/session/executor.h"
#include "runtime/session/node_runner.h"

namespace subjit::host {

struct HostOp;

// Null if the node's op is not one of them.
const HostOp* FindHostOp(const GraphNode& node);

// Checks the node's arity and attributes. `node` and the bodies must outlive the runner.
absl::StatusOr<std::unique_ptr<const NodeRunner>> MakeRunner(const HostOp& op,
                                                             const GraphNode& node,
                                                             const Executor::Bodies& bodies);

// The types that an op whose shapes depend on data would give if it found `count` elements. Empty
// for any other op, and if an input is unknown.
InferredValues GuessOutputs(const GraphNode& node, const InferredValues& inputs, int64_t count);

}  // namespace subjit::host

#endif  // SUBJIT_RUNTIME_SESSION_HOST_OPS_H_
