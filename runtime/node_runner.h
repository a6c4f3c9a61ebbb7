// One node of a partitioned graph, ready to run.

#ifndef SUBJIT_RUNTIME_NODE_RUNNER_H_
#define SUBJIT_RUNTIME_NODE_RUNNER_H_

#include <span>

#include "absl/status/status.h"
#include "runtime/call_context.h"
#include "runtime/tensor_view.h"

namespace subjit {

// A node's inputs, on any device and with any strides. Null for one that is left out.
using Operands = std::span<const OwnedTensor* const>;

class NodeRunner {
 public:
  virtual ~NodeRunner() = default;

  // Sets every output, which may share memory with an input or a constant. Thread-safe.
  virtual absl::Status Run(Operands inputs, std::span<OwnedTensor> outputs,
                           const CallContext& context) const = 0;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_NODE_RUNNER_H_
