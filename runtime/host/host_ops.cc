#include "runtime/host/host_ops.h"

#include "support/status.h"

namespace subjit::host {

const HostOp* FindHostOp(const GraphNode& /*node*/) { return nullptr; }

absl::StatusOr<std::unique_ptr<const NodeRunner>> MakeRunner(const HostOp& /*op*/,
                                                             const GraphNode& node,
                                                             const Executor::Bodies& /*bodies*/) {
  return Unimplemented("the op ", node.op_type, " is not supported");
}

}  // namespace subjit::host
