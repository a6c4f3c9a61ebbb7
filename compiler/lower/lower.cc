#include "compiler/lower/lower.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "compiler/builder/builder.h"
#include "compiler/lower/arguments.h"
#include "compiler/lower/grow.h"
#include "compiler/lower/marks.h"
#include "compiler/lower/op_table.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/native/lower_custom.h"
#include "compiler/ops/op_context.h"
#include "support/status.h"

namespace subjit {
namespace {

using ops::Value;

void CheckRank(ir::Builder& builder, size_t rank) {
  if (rank <= ir::kMaxRank) return;
  builder.Fail(Unimplemented("a tensor has rank ", rank, ", and the limit is ", ir::kMaxRank));
}

using ValueTable = std::vector<std::optional<Value>>;

// The graph's inputs and constants.
ValueTable SourcesOf(ir::Builder& builder, const Graph& graph, absl::Span<const Value> inputs) {
  ValueTable values(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];
  for (size_t id = 0; id < values.size(); ++id) {
    const std::optional<Tensor>& data = graph.values[id].data;
    if (data && !values[id]) values[id] = builder.Constant(*data);
  }
  return values;
}

class Lowering {
 public:
  Lowering(const Graph& subgraph, CustomPlans& plans)
      : subgraph_(subgraph), plans_(plans), marks_(builder_, subgraph) {}

  Marks& marks() { return marks_; }

  // The values are those of marks().
  absl::StatusOr<ValueTable> Run(const Signature& signature, bool bake_shapes) {
    SUBJIT_ASSIGN_OR_RETURN(const std::vector<Value> arguments,
                            LowerArguments(builder_, subgraph_, signature, bake_shapes));
    ValueTable values = SourcesOf(builder_, subgraph_, arguments);
    SUBJIT_RETURN_IF_ERROR(builder_.status());
    for (; position_ < subgraph_.nodes.size(); ++position_) {
      const GraphNode& node = subgraph_.nodes[position_];
      builder_.set_source(position_);
      if (const absl::Status status = LowerNode(node, values, /*outermost=*/true); !status.ok())
        return Annotate(status, DescribeNode(subgraph_, node));
    }
    return values;
  }

 private:
  // Its instructions count as those of the current node. `failure` gets the error of one of its
  // nodes, with that node's name.
  std::vector<Value> LowerBody(const Graph& body, absl::Span<const Value> inputs,
                               absl::Status& failure) {
    ValueTable values = SourcesOf(builder_, body, inputs);
    for (auto node = body.nodes.begin(); node != body.nodes.end() && builder_.ok(); ++node) {
      const absl::Status status = LowerNode(*node, values, /*outermost=*/false);
      if (status.ok()) continue;
      failure = Annotate(status, "its body: " + DescribeNode(body, *node));
      builder_.Fail(status);
    }
    std::vector<Value> outputs;
    for (const ValueId id : body.outputs) {
      outputs.push_back(values[id] ? *values[id] : builder_.Invalid("its body lacks an output"));
    }
    return outputs;
  }

  absl::Status LowerNode(const GraphNode& node, ValueTable& values, bool outermost) {
    SUBJIT_ASSIGN_OR_RETURN(const ops::OpInfo* info, ops::FindOp(node));
    absl::Status in_body;
    const auto lower_body = [&](const Graph& body, absl::Span<const Value> inputs) {
      return LowerBody(body, inputs, in_body);
    };
    ops::OpContext op(builder_, node, values, lower_body, marks_.IsDifferentiated(position_));
    for (int i = 0; i < op.input_count(); ++i) {
      if (op.HasInput(i)) CheckRank(builder_, op.Input(i).rank());
    }
    SUBJIT_RETURN_IF_ERROR(builder_.status());
    if (op.HasInput(0) && !info->dtypes.contains(op.Input(0).dtype())) {
      return InvalidArgument("the first input is ", Describe(op.Input(0)), ", but must be ",
                             ops::ListNames(info->dtypes), "; insert a Cast");
    }
    if (info->traits.is_custom) {
      SUBJIT_RETURN_IF_ERROR(ops::LowerCustomOp(op, position_, plans_));
    } else if (info->traits.is_mark) {
      marks_.Lower(op, outermost);
    } else {
      op.SetOutput(0, info->build(op));
      SUBJIT_RETURN_IF_ERROR(in_body);
    }
    for (int i = 0; i < op.output_count() && op.ok(); ++i) {
      if (!op.HasOutput(i)) continue;
      const std::optional<Value>& output = values[node.outputs[i]];
      if (!output) return InvalidArgument("with these inputs and attributes it has no output ", i);
      CheckRank(builder_, output->rank());
    }
    return builder_.status();
  }

  const Graph& subgraph_;
  CustomPlans& plans_;
  ir::Builder builder_;
  Marks marks_;
  int position_ = 0;
};

}  // namespace

std::vector<bool> ValuesNeededAtCompileTime(const Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const ops::OpTraits traits = ops::TraitsOf(*node);
    const bool is_folded = std::ranges::any_of(
        node->outputs, [&](ValueId id) { return id != kNoValue && needed[id]; });
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      if (node->inputs[i] == kNoValue || traits.shape_only.contains(i)) continue;
      if (is_folded || traits.known.contains(i)) needed[node->inputs[i]] = true;
    }
  }
  return needed;
}

absl::StatusOr<ir::Function> Lower(const Graph& subgraph, const Signature& signature,
                                   bool bake_shapes) {
  CustomPlans plans;
  return Lower(subgraph, signature, bake_shapes, plans);
}

absl::StatusOr<ir::Function> Lower(const Graph& subgraph, const Signature& signature,
                                   bool bake_shapes, CustomPlans& plans, ShardingReport* report) {
  Lowering lowering(subgraph, plans);
  SUBJIT_ASSIGN_OR_RETURN(const ValueTable values, lowering.Run(signature, bake_shapes));
  SUBJIT_ASSIGN_OR_RETURN(ir::Function function, lowering.marks().Finish(values, report));
  const auto grows = [](const ArgumentSignature& argument) { return argument.growth.has_value(); };
  if (std::ranges::any_of(signature, grows)) return GrowInPlace(function, signature);
  return function;
}

absl::StatusOr<std::vector<Residual>> ChooseResiduals(const Graph& backward,
                                                      const Signature& signature) {
  CustomPlans plans;
  Lowering lowering(backward, plans);
  SUBJIT_ASSIGN_OR_RETURN(const ValueTable values, lowering.Run(signature, /*bake_shapes=*/false));
  return lowering.marks().ChooseResiduals(values);
}

}  // namespace subjit
