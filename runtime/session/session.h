// Runs a whole graph, for hosts that have no executor of their own.
//
//   SUBJIT_ASSIGN_OR_RETURN(Model model, LoadOnnx("model.onnx"));
//   SUBJIT_ASSIGN_OR_RETURN(auto session, Session::Create(model.graph, options));
//   OwnedTensor y;
//   SUBJIT_RETURN_IF_ERROR(session->Run({{ViewOf(x)}}, {&y, 1}));
//
// Launch nodes run through LaunchOp, denied nodes through the reference evaluator, and the rest
// through host kernels. Inputs and outputs are in the order of the graph's.
//
// Every method may be called from many threads at once.

#ifndef SUBJIT_RUNTIME_SESSION_SESSION_H_
#define SUBJIT_RUNTIME_SESSION_SESSION_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "passes/partition.h"
#include "runtime/launch/call_context.h"
#include "runtime/launch/launch_op.h"
#include "runtime/launch/options.h"
#include "runtime/session/explain.h"
#include "runtime/session/warm.h"
#include "runtime/tensor/tensor_view.h"
#include "runtime/tune/tuning.h"

namespace subjit {

// Nodes of a partitioned graph, those in the bodies of If, Loop and Scan among them. Kernels are
// counted per run, by CallContext::kernels_launched.
struct NodeCounts {
  int launch_ops = 0;
  int host_ops = 0;
};

PartitionOptions PartitionOptionsOf(const Options& options);

class Session {
 public:
  // Partitions `graph`, which ValidateAndSort has accepted, and binds its weights. If it has ops
  // that cannot be run, the error lists them all. No device is opened until one is needed.
  static absl::StatusOr<std::unique_ptr<Session>> Create(Graph graph, Options options);
  ~Session();

  // The graph before and after partitioning. If the options split it, both are this rank's share.
  const Graph& source() const;
  const Graph& graph() const;
  const Options& options() const;
  NodeCounts counts() const;

  // The output that can extend this input in place, if CallContext::growing asks for that.
  std::optional<Growth> GrowthOf(int input) const;

  // The device that a call with this context runs on.
  DeviceId DeviceOf(const CallContext& context = {}) const;

  // Inputs must agree with their declared dtypes and shapes. Outputs are dense and share memory
  // with nothing, but for those in a destination or a donated input, as in LaunchOp::Run. A donated
  // input may hold intermediate values even if no output takes it, unless it has an heir. After an
  // error the outputs hold nothing.
  absl::Status Run(std::span<const TensorView> inputs, std::span<OwnedTensor> outputs,
                   const CallContext& context = {}) const;

  // Runs the graph on these inputs, tunes its launches for about `seconds` at most, and warms.
  absl::StatusOr<TuningReport> Tune(std::span<const TensorView> inputs, double seconds,
                                    const CallContext& context = {}) const;

  // The next two run nothing, and need no device if the options name an arch. An input may have
  // null data; a launch whose shapes depend on its elements is then skipped.

  // Fills the cache for inputs of these dtypes and shapes.
  absl::StatusOr<WarmReport> Warm(std::span<const TensorView> inputs,
                                  const CallContext& context = {}) const;

  // For people: each Launch node with its kernels and their source nodes, and each host node with
  // its reason.
  absl::StatusOr<std::string> Explain(std::span<const TensorView> inputs,
                                      const ExplainOptions& options = {},
                                      const CallContext& context = {}) const;

 private:
  struct Impl;
  explicit Session(std::unique_ptr<const Impl> impl);
  std::unique_ptr<const Impl> impl_;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_SESSION_SESSION_H_
