// A launch's body as it is compiled and cached: without a request's data, and without weights.
//
// Where a shape is computed from data, that computation is cut off, and its result becomes an
// input. Small integer tensors that partitioning baked in become constant arguments.
//
//   (ids, x)                              (ids, x, w, n)
//   n = ReduceSum(Sign(ids))       ─▶     y = Add(Slice(x, [0], n), w)
//   y = Add(Slice(x, [0], n), [7, 3])
//
// So a signature holds `n` by value and not `ids`, and requests of one length share a program.

#ifndef SUBJIT_RUNTIME_LAUNCH_CACHED_BODY_H_
#define SUBJIT_RUNTIME_LAUNCH_CACHED_BODY_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ops/native/custom_ops.h"
#include "compiler/ops/signature.h"
#include "graph/graph.h"
#include "support/digest.h"

namespace subjit {

class CachedBody {
 public:
  // `key` is that of `original`. A body that has been through this is left as it is.
  CachedBody(std::shared_ptr<const Graph> original, const Digest& key);

  // Its inputs are the original's, then the weights, and then the shapes.
  const Graph& graph() const { return *graph_; }
  const Digest& key() const { return key_; }
  const std::vector<Tensor>& weights() const { return weights_; }

  // The inputs that a signature has by value only for speed (known_constants.h).
  const std::vector<int>& known_constants() const { return known_constants_; }

  // Whether Translate computes shapes from data. If not, it changes no size of a signature.
  bool computes_shapes() const { return shapes_ != nullptr; }

  // Turns a signature and custom plans for the original into those for graph(). The host is asked
  // for the plans that are missing.
  absl::StatusOr<Signature> Translate(Signature signature, bool bake_shapes,
                                      CustomPlans& plans) const;

 private:
  std::shared_ptr<const Graph> graph_;
  Digest key_;
  std::vector<Tensor> weights_;
  std::vector<bool> by_value_;  // Per input of the original.
  std::vector<int> known_constants_;

  // The original, with the shapes as its outputs. Null if nothing was cut off.
  std::unique_ptr<const Graph> shapes_;
  std::vector<int> origins_;  // Per node of graph(), its position in the original.
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_CACHED_BODY_H_
