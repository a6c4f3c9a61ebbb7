// The two variants of a launch's body that take its gradients.
//
//   forward:   (inputs...) -> (outputs..., residuals...)
//   backward:  (inputs..., residuals..., cotangents...) -> (gradients...)
//
// The backward body has all the nodes of the original, and lowering drops those that the residuals
// spare. Both keep the original's value ids.
#ifndef SUBJIT_PASSES_GRADIENT_BODIES_H_
#define SUBJIT_PASSES_GRADIENT_BODIES_H_

#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "compiler/lower/lower.h"
#include "graph/graph.h"

namespace subjit {

// Per output of a body: whether a gradient can pass from it to one of the inputs at `wrt`.
std::vector<bool> OutputsThatVary(const Graph& body, std::span<const int> wrt);

// Per input: whether a gradient can reach it from one of the outputs at `outputs`.
std::vector<bool> InputsThatMatter(const Graph& body, std::span<const int> outputs);

// Refuses, by its name, a node that has no gradient.
absl::Status NoGradient(const Graph& graph, const GraphNode& node);

Graph ForwardBody(const Graph& body, std::span<const Residual> residuals);

// It takes a cotangent for each output at `outputs`, and gives a gradient for each input at `wrt`.
absl::StatusOr<Graph> BackwardBody(const Graph& body, std::span<const int> wrt,
                                   std::span<const int> outputs,
                                   std::span<const Residual> residuals);

// What is cheapest to save for such a call, if every output is to get a cotangent.
absl::StatusOr<std::vector<Residual>> PlanResiduals(const Graph& body, std::span<const int> wrt,
                                                    const Signature& signature);

}  // namespace subjit

#endif  // SUBJIT_PASSES_GRADIENT_BODIES_H_
