// The ops of sequences and optional values. Their tensors stay on their devices, and are shared.

#ifndef SUBJIT_RUNTIME_SESSION_SEQUENCES_H_
#define SUBJIT_RUNTIME_SESSION_SEQUENCES_H_

#include "graph/graph.h"
#include "runtime/session/control_flow.h"
#include "runtime/session/executor.h"

namespace subjit::host {

// Each op but SequenceMap.
MaybeRunner MakeSequenceOp(const GraphNode& node, const Executor::Bodies& bodies);

MaybeRunner MakeSequenceMap(const GraphNode& node, const Executor::Bodies& bodies);

}  // namespace subjit::host

#endif  // SUBJIT_RUNTIME_SESSION_SEQUENCES_H_
