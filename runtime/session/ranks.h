// What a session that is split between ranks adds to one that is not.
#ifndef SUBJIT_RUNTIME_SESSION_RANKS_H_
#define SUBJIT_RUNTIME_SESSION_RANKS_H_

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "runtime/communication/peers.h"
#include "runtime/launch/options.h"
#include "runtime/session/executor.h"

namespace subjit {

// Sets the communicator to that of the launcher, if the options split a model and name none. All
// the ranks must call it.
absl::Status FindCommunicator(Options& options);

// This rank's share under options that FindCommunicator has seen. One process that is alone and has
// no communicator gets the whole graph, once the rules have been checked. Weights that lie in a
// mapped file are copied, unless the options say to map them.
absl::StatusOr<Graph> ShareOf(Graph graph, const Options& options);

// What the ranks agree on before each run.
class Claimant {
 public:
  // `graph` is a partitioned share. Fails if the ranks would compute other values from it.
  static absl::StatusOr<Claimant> Create(const Graph& graph, const Options& options);

  Peers::Claims ClaimsOf(std::span<const TensorView> inputs) const;

 private:
  Peers::Claims claims_;
  std::vector<std::optional<int>> split_axes_;  // Per input.
};

// For a subjit.WholeExtent node.
absl::StatusOr<std::unique_ptr<const NodeRunner>> MakeWholeExtent(const GraphNode& node,
                                                                  const Executor::Bodies& bodies);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_SESSION_RANKS_H_
