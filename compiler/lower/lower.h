// From a subgraph's nodes to primitives.

#ifndef SUBJIT_COMPILER_LOWER_LOWER_H_
#define SUBJIT_COMPILER_LOWER_LOWER_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/function.h"
#include "compiler/ops/native/custom_ops.h"
#include "compiler/ops/signature.h"
#include "graph/graph.h"
#include "support/digest.h"

namespace subjit {

// Per value of `graph`: whether lowering needs its contents, because it reaches an operand that
// must be known at compile time other than through its shape. Such an input joins the signature by
// value, and such a constant is baked.
std::vector<bool> ValuesNeededAtCompileTime(const Graph& graph);

// What lowering tells of a subgraph that is split between ranks.
struct ShardingReport {
  bool describes = false;  // Whether to fill in `values`.

  std::optional<Digest> digest;  // As Program::sharding.
  std::string values;            // For people: how each lies across the ranks, a line each.
};

// Builds the primitives of `subgraph` for `signature`, with no dead instructions. An error names
// the node at fault.
//
// A dimension of an input varies unless it is declared with a size, belongs to a constant argument,
// is 0 or 1, or `bake_shapes` is set. A strided argument becomes a view of a flat Parameter.
//
// The plans of custom ops are taken from `plans`. The host is asked for those that it lacks, and
// they are added.
absl::StatusOr<ir::Function> Lower(const Graph& subgraph, const Signature& signature,
                                   bool bake_shapes, CustomPlans& plans,
                                   ShardingReport* report = nullptr);
absl::StatusOr<ir::Function> Lower(const Graph& subgraph, const Signature& signature,
                                   bool bake_shapes = false);

// A value that a forward launch saves for its backward one.
struct Residual {
  ValueId value = kNoValue;
  std::optional<int> axis;  // Each rank keeps its part along it.
};

// `backward` has one Gradient node, whose cotangents are left out. Any choice is right for any
// sizes, and this one is the cheapest for those of `signature`.
absl::StatusOr<std::vector<Residual>> ChooseResiduals(const Graph& backward,
                                                      const Signature& signature);

}  // namespace subjit

#endif  // SUBJIT_COMPILER_LOWER_LOWER_H_
