#include "runtime/session/unsupported.h"

#include <map>
#include <string>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "compiler/lower/op_table.h"
#include "passes/launch_node.h"
#include "runtime/session/host_ops.h"

namespace subjit {
namespace {

// The nodes that cannot be run for one reason.
struct Obstacle {
  std::string first_node;
  int count = 0;
};

void FindObstacles(const Graph& graph, std::map<std::string, Obstacle>& obstacles) {
  for (const GraphNode& node : graph.nodes) {
    if (IsLaunch(node)) continue;
    for (const auto& [name, attribute] : node.attributes) {
      const auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute);
      if (body != nullptr) FindObstacles(**body, obstacles);
    }
    if (const absl::Status status = CheckSupported(node); !status.ok()) {
      Obstacle& obstacle = obstacles[std::string(status.message())];
      if (obstacle.count++ == 0) obstacle.first_node = DescribeNode(graph, node);
    }
  }
}

class RefusingRunner final : public NodeRunner {
 public:
  explicit RefusingRunner(absl::Status reason) : reason_(std::move(reason)) {}

  absl::Status Run(Operands /*inputs*/, std::span<OwnedTensor> /*outputs*/,
                   const CallContext& /*context*/) const override {
    return reason_;
  }

  absl::StatusOr<InferredValues> InferShapes(const InferredValues& /*inputs*/,
                                             FollowBody /*follow*/) const override {
    return InferredValues();
  }

 private:
  const absl::Status reason_;
};

}  // namespace

absl::Status CheckSupported(const GraphNode& node) {
  if (IsLaunch(node) || host::FindHostOp(node) != nullptr) return absl::OkStatus();
  return ops::FindOp(node).status();
}

absl::Status CheckRunnable(const Graph& graph) {
  std::map<std::string, Obstacle> obstacles;
  FindObstacles(graph, obstacles);
  if (obstacles.empty()) return absl::OkStatus();
  std::string message = "the model has nodes that cannot be run:";
  for (const auto& [reason, obstacle] : obstacles) {
    absl::StrAppend(&message, "\n  ", reason, ": ", obstacle.first_node);
    if (obstacle.count > 1) absl::StrAppend(&message, " and ", obstacle.count - 1, " more");
  }
  return absl::UnimplementedError(message);
}

std::unique_ptr<const NodeRunner> MakeRefusingRunner(absl::Status reason) {
  return std::make_unique<RefusingRunner>(std::move(reason));
}

}  // namespace subjit
