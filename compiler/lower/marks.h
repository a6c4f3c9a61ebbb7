// Lowers the ops of compiler/ops/native/mark_ops.h, and then makes the function.
//
// A Variable or a Whole gives a new Parameter, which no rewrite can look through. Finish puts the
// real values in their places.
#ifndef SUBJIT_COMPILER_LOWER_MARKS_H_
#define SUBJIT_COMPILER_LOWER_MARKS_H_

#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/lower/lower.h"
#include "compiler/ops/op_context.h"
#include "compiler/transforms/shard/propagate.h"

namespace subjit {

class Marks {
 public:
  // Per value of the subgraph.
  using ValueTable = std::span<const std::optional<ops::Value>>;

  Marks(ir::Builder& builder, const Graph& subgraph);

  // Whether the node at this position comes after a Variable.
  bool IsDifferentiated(int position) const { return is_differentiated_[position]; }

  // A node of a Scan's body is not `outermost`.
  void Lower(ops::OpContext& op, bool outermost);

  // Call one of these two, once.
  absl::StatusOr<ir::Function> Finish(ValueTable values, ShardingReport* report);
  absl::StatusOr<std::vector<Residual>> ChooseResiduals(ValueTable values);

 private:
  struct Split {
    shard::Sharding sharding;
    ir::Instruction leaf;  // The part, unless that is a view of this.
    std::optional<ir::Instruction> view;
  };

  // The function over whole tensors.
  struct Resolved {
    ir::Function function;
    std::vector<ir::Id> ids;  // By those of `builder_`. It may be Builder::kDropped.
    std::optional<shard::Plan> plan;
  };

  ops::Value StandIn(ir::Type type);
  shard::Sharding ReadSplit(ops::OpContext& op, const Dims& dims);
  void LowerWhole(ops::OpContext& op, bool outermost);
  void LowerGradient(ops::OpContext& op);
  void Substitute(ops::OpContext& op, ops::Value value, ops::Value saved);
  absl::StatusOr<Resolved> Resolve(ValueTable values);
  std::string Describe(const Resolved& resolved, const shard::Plan& plan, shard::Ranks ranks,
                       ValueTable values) const;

  ir::Builder& builder_;
  const Graph& subgraph_;
  std::vector<bool> is_read_;  // Per value.
  std::vector<bool> is_differentiated_;

  absl::flat_hash_map<ir::Id, ops::Value> variables_;
  absl::flat_hash_map<ir::Id, ops::Value> saved_;
  std::vector<ops::Value> unknown_cotangents_;
  std::vector<ops::Value> attentions_;
  std::vector<std::pair<ir::Id, ir::Id>> backward_;  // The ids that each Gradient built.

  std::optional<shard::Ranks> ranks_;
  std::map<int, Split> splits_;  // By the index of the Parameter that stands for the whole.
  std::map<std::pair<ValueId, int>, ops::Value> wholes_;  // By the part and its axis.
  std::map<ValueId, shard::Sharding> split_outputs_;
};

}  // namespace subjit

#endif  // SUBJIT_COMPILER_LOWER_MARKS_H_
