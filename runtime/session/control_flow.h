// If, Loop and Scan. Tensors stay on their devices, and only conditions are read on the host.

#ifndef SUBJIT_RUNTIME_SESSION_CONTROL_FLOW_H_
#define SUBJIT_RUNTIME_SESSION_CONTROL_FLOW_H_

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "runtime/session/executor.h"
#include "runtime/session/node_runner.h"

namespace subjit::host {

using MaybeRunner = absl::StatusOr<std::unique_ptr<const NodeRunner>>;

// The body of this name, if it takes `inputs` besides its captures, and gives at least `outputs`.
absl::StatusOr<const Executor*> FindBody(const GraphNode& node, const Executor::Bodies& bodies,
                                         const char* name, int64_t inputs, int64_t outputs);

absl::Status RequireInputsFrom(const GraphNode& node, int64_t first);

MaybeRunner MakeIf(const GraphNode& node, const Executor::Bodies& bodies);
MaybeRunner MakeLoop(const GraphNode& node, const Executor::Bodies& bodies);
MaybeRunner MakeScan(const GraphNode& node, const Executor::Bodies& bodies);

}  // namespace subjit::host

#endif  // SUBJIT_RUNTIME_SESSION_CONTROL_FLOW_H_
