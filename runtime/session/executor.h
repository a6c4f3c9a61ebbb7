// Runs the nodes of one partitioned graph in order, and frees each value after its last use. A
// Session has one for its graph, and If, Loop and Scan have one for each body.
//
// A launch that is the last to read a value is offered its memory, if the value's count of owners
// is 1. Views share their base's count, and borrowed tensors have none, so neither is written. An
// input with an heir is offered only to the launch that computes that output, and for it alone.

#ifndef SUBJIT_RUNTIME_SESSION_EXECUTOR_H_
#define SUBJIT_RUNTIME_SESSION_EXECUTOR_H_

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "runtime/launch/call_context.h"
#include "runtime/launch/launch_op.h"
#include "runtime/launch/options.h"
#include "runtime/session/node_runner.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

class Executor {
 public:
  // Executors of a node's graph attributes, by name.
  using Bodies = std::map<std::string, std::unique_ptr<const Executor>>;

  struct Step {
    const GraphNode* node = nullptr;
    std::vector<ValueId> inputs;  // The node's, less those that `op` has baked or bound.
    std::vector<ValueId> outputs;

    // A Launch node has an op, and so does a node that the reference evaluator runs. Any other has
    // a runner.
    std::unique_ptr<const LaunchOp> op;
    bool is_interpreted = false;
    Bodies bodies;
    std::unique_ptr<const NodeRunner> runner;

    std::vector<ValueId> last_uses;
    std::vector<int> last_reads;     // Positions in `inputs` of those of `last_uses`.
    std::vector<int> graph_outputs;  // Per output, its position among the graph's, or -1.

    // The graph's inputs that it can extend in place, since no other step reads their elements or
    // those of the results.
    struct GrowingInput {
      int input = 0;  // A position among the graph's.
      GrowingArgument argument;
    };
    std::vector<GrowingInput> growing;
  };

  // What a host asks of the graph's inputs and outputs, as in CallContext. Each may be empty.
  struct Places {
    std::span<const TensorView* const> destinations;  // They must overlap nothing.
    std::span<const int> heirs;                       // Per input.
    Growing growing;                                  // Each is in a Step::growing.
  };

  // `graph` must outlive it. If nodes cannot be run, the error lists them all.
  static absl::StatusOr<std::unique_ptr<const Executor>> Create(const Graph& graph,
                                                                const Options& options);

  const Graph& graph() const { return graph_; }
  std::span<const Step> steps() const { return steps_; }

  // Like NodeRunner::Run, but no input is left out, and no output may be one of the inputs'
  // objects.
  absl::Status Run(Operands inputs, std::span<OwnedTensor> outputs,
                   const CallContext& context) const {
    return Consume({}, inputs, outputs, context);
  }

  // The same, but it takes over the first inputs, `given`, and leaves them with no data. A launch
  // that computes an output with a destination writes it there. `context` must have no places of
  // its own.
  absl::Status Consume(std::span<OwnedTensor> given, Operands borrowed,
                       std::span<OwnedTensor> outputs, const CallContext& context,
                       const Places& places = {}) const;

 private:
  explicit Executor(const Graph& graph) : graph_(graph) {}

  static absl::StatusOr<std::unique_ptr<Executor>> Build(const Graph& graph,
                                                         const Options& options);
  void AssignSlots();
  void FindGrowingInputs();
  bool IsReadBesides(const Step& reader, ValueId id) const;

  const Graph& graph_;
  std::vector<Step> steps_;

  // Each value in use has a slot: first the constants, then the inputs, and then the rest.
  std::vector<int> slots_;
  std::vector<OwnedTensor> constants_;
  int slot_count_ = 0;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_SESSION_EXECUTOR_H_
