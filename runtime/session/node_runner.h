// One node of a partitioned graph, ready to run.

#ifndef SUBJIT_RUNTIME_SESSION_NODE_RUNNER_H_
#define SUBJIT_RUNTIME_SESSION_NODE_RUNNER_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "runtime/launch/call_context.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

class Executor;

// A node's inputs, on any device and with any strides. Null for one that is left out.
using Operands = std::span<const OwnedTensor* const>;

// Borrows the elements. No count of owners is kept.
inline OwnedTensor Borrow(const TensorView& view) {
  return {view.dtype,
          {view.shape.begin(), view.shape.end()},
          {view.strides.begin(), view.strides.end()},
          {std::shared_ptr<std::byte>(), view.data},
          view.device,
          view.holds};
}

// Makes the output that took the memory of `donor`, if one did, an owner of it.
inline void ShareOwner(const OwnedTensor& donor, std::span<OwnedTensor> outputs) {
  for (OwnedTensor& output : outputs) {
    if (output.data == donor.data && output.device == donor.device &&
        output.data.use_count() == 0) {
      output.data = donor.data;
    }
  }
}

// What is known of a value before a run: nothing, or its type, and its elements unless they are
// null.
using InferredValue = std::optional<OwnedTensor>;
using InferredValues = std::vector<InferredValue>;

// From the inputs of one of a node's bodies, without its captures, to that body's outputs.
using FollowBody =
    absl::FunctionRef<absl::StatusOr<InferredValues>(const Executor& body, InferredValues own)>;

class NodeRunner {
 public:
  virtual ~NodeRunner() = default;

  // Sets every output, which may share memory with an input or a constant. Thread-safe.
  virtual absl::Status Run(Operands inputs, std::span<OwnedTensor> outputs,
                           const CallContext& context) const = 0;

  // The types of as many of its first outputs as can be told without a run. It follows each body
  // once.
  virtual absl::StatusOr<InferredValues> InferShapes(const InferredValues& inputs,
                                                     FollowBody follow) const = 0;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_SESSION_NODE_RUNNER_H_
