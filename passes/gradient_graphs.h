// The two graphs that take the gradients of a whole model, as gradient_bodies.h does for one
// launch.
//
// Each launch on the way from the variables gives way to its forward variant, and the backward
// graph has their backward variants in the reverse order. What passes between launches is saved
// too.
#ifndef SUBJIT_PASSES_GRADIENT_GRAPHS_H_
#define SUBJIT_PASSES_GRADIENT_GRAPHS_H_

#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/lower/lower.h"
#include "graph/graph.h"
#include "passes/partition.h"

namespace subjit {

class GradientGraphs {
 public:
  // `wrt` names inputs and weights of `source`, which is sorted.
  static absl::StatusOr<GradientGraphs> Create(Graph source, std::span<const std::string> wrt,
                                               const PartitionOptions& options);

  // The model, with no weight of `wrt` baked into a launch.
  const Graph& partitioned() const { return graph_; }
  std::span<const ValueId> variables() const { return variables_; }

  // For a Launch node, by its position: those of its inputs that get a gradient.
  std::vector<int> InputsThatVary(int node) const;

  // A launch that is given none computes all of its values again.
  void SetResiduals(int node, std::vector<Residual> residuals) {
    residuals_[node] = std::move(residuals);
  }

  // (inputs...) -> (outputs..., residuals...)
  Graph Forward() const;

  // (inputs..., residuals..., a cotangent for each of `outputs`) -> a gradient for each of `wrt`.
  // `outputs` are positions among the model's.
  absl::StatusOr<Graph> Backward(std::span<const int> outputs) const;

 private:
  std::vector<ValueId> SavedBetweenLaunches() const;
  std::span<const Residual> ResidualsOf(int node) const;

  Graph graph_;
  std::vector<ValueId> variables_;
  std::vector<bool> varies_;  // Per value.
  std::map<int, std::vector<Residual>> residuals_;
};

}  // namespace subjit

#endif  // SUBJIT_PASSES_GRADIENT_GRAPHS_H_
