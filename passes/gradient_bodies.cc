#include "passes/gradient_bodies.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <utility>

#include "compiler/lower/differentiable.h"
#include "compiler/lower/op_table.h"
#include "compiler/ops/native/mark_ops.h"
#include "graph/attributes.h"
#include "passes/launch_node.h"
#include "support/status.h"

namespace subjit {
namespace {

using ops::Differentiable;

bool Any(std::span<const ValueId> ids, const std::vector<bool>& flags) {
  return std::ranges::any_of(ids, [&](ValueId id) { return id != kNoValue && flags[id]; });
}

// The inputs whose elements the node's floats depend on.
std::vector<ValueId> InputsWithSlope(const GraphNode& node) {
  std::vector<ValueId> inputs;
  if (ops::DifferentiabilityOf(node) == Differentiable::kNoFloats) return inputs;
  const ops::Inputs shape_only = ops::TraitsOf(node).shape_only;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != kNoValue && !shape_only.contains(i)) inputs.push_back(node.inputs[i]);
  }
  return inputs;
}

std::span<const ValueId> OutputsWithSlope(const GraphNode& node) {
  const bool gives_indices = node.op_type == "TopK" || node.op_type == "MaxPool";
  return std::span(node.outputs).first(gives_indices ? 1 : node.outputs.size());
}

std::vector<bool> ValuesThatVary(const Graph& body, std::span<const int> wrt) {
  std::vector<bool> varies(body.values.size());
  for (const int input : wrt) varies[body.inputs[input]] = true;
  for (const GraphNode& node : body.nodes) {
    if (!Any(node.inputs, varies) || !Any(InputsWithSlope(node), varies)) continue;
    for (const ValueId id : OutputsWithSlope(node)) {
      if (id != kNoValue) varies[id] = true;
    }
  }
  return varies;
}

std::vector<bool> ValuesThatMatter(const Graph& body, std::span<const int> outputs) {
  std::vector<bool> matters(body.values.size());
  for (const int output : outputs) matters[body.outputs[output]] = true;
  for (const GraphNode& node : std::views::reverse(body.nodes)) {
    if (!Any(OutputsWithSlope(node), matters)) continue;
    for (const ValueId id : InputsWithSlope(node)) matters[id] = true;
  }
  return matters;
}

std::vector<bool> At(const std::vector<bool>& flags, std::span<const ValueId> ids) {
  std::vector<bool> found;
  for (const ValueId id : ids) found.push_back(flags[id]);
  return found;
}

// Adds nodes and values to a copy of a body.
class Editor {
 public:
  explicit Editor(const Graph& body) : graph(body) {
    for (const GraphNode& node : body.nodes) {
      if (ops::IsMark(node, ops::kWhole) || ops::IsMark(node, ops::kPart)) split_ = node.attributes;
    }
  }

  ValueId Derived(ValueId id, const char* role) {
    graph.values.push_back({.name = absl::StrCat(graph.values[id].name, ":", role)});
    return static_cast<ValueId>(graph.values.size() - 1);
  }

  // It has one output, which is named after its first input.
  ValueId Add(GraphNode node, const char* role) {
    node.outputs = {Derived(node.inputs[0], role)};
    return graph.nodes.emplace_back(std::move(node)).outputs[0];
  }

  ValueId PartOf(ValueId whole, std::optional<int> axis) {
    return axis ? Add(Split(ops::kPart, {whole}, *axis), "part") : whole;
  }

  // A new input, which is a rank's part of a tensor that is shaped as `like`. Gives the whole.
  ValueId AddInput(ValueId like, const char* role, std::optional<int> axis) {
    const ValueId input = graph.inputs.emplace_back(Derived(like, role));
    if (!axis) return input;
    constexpr int kOpsetWithRanges = 15;
    const ValueId extent = Add({.op_type = "Shape",
                                .opset = kOpsetWithRanges,
                                .inputs = {like},
                                .attributes = {{"start", *axis}, {"end", *axis + 1}}},
                               "extent");
    return Add(Split(ops::kWhole, {input, extent}, *axis), "whole");
  }

  Graph graph;

 private:
  GraphNode Split(const char* op_type, std::vector<ValueId> inputs, int axis) const {
    GraphNode node = ops::Mark(op_type, std::move(inputs), {});
    node.attributes = split_;
    node.attributes["axis"] = axis;
    return node;
  }

  decltype(GraphNode::attributes) split_;
};

// What a mark joins: a part, its whole, and their axis.
struct Split {
  ValueId whole = kNoValue;
  std::optional<int> axis;
};

std::optional<int> AxisOf(const GraphNode& mark) {
  const auto* axis = FindAttribute<int64_t>(mark, "axis");
  return axis != nullptr ? std::optional<int>(*axis) : std::nullopt;
}

// A gradient is taken of whole tensors, between the marks that split them.
Graph Backward(const Graph& body, std::span<const int> wrt, std::span<const int> outputs,
               std::span<const Residual> residuals, bool has_cotangents) {
  Editor editor(body);
  editor.graph.nodes.clear();
  std::map<ValueId, Split> variables;  // By the input.
  std::map<ValueId, ValueId> renamed;
  for (const int input : wrt) variables[body.inputs[input]] = {};
  const auto vary = [&](ValueId input, ValueId whole, std::optional<int> axis) {
    variables[input] = {editor.Add(ops::Mark(ops::kVariable, {whole}, {}), "variable"), axis};
  };
  std::map<ValueId, Split> parts;
  for (GraphNode node : body.nodes) {
    if (ops::IsMark(node, ops::kWhole) && variables.contains(node.inputs[0])) {
      const ValueId input = node.inputs[0];
      if (variables[input].whole == kNoValue) {
        editor.graph.nodes.push_back(node);
        vary(input, node.outputs[0], AxisOf(node));
      }
      renamed[node.outputs[0]] = variables[input].whole;
      continue;
    }
    for (ValueId& id : node.inputs) {
      if (variables.contains(id) && variables[id].whole == kNoValue) vary(id, id, std::nullopt);
      id = variables.contains(id) ? variables[id].whole : renamed.contains(id) ? renamed[id] : id;
    }
    if (ops::IsMark(node, ops::kPart)) {
      parts[node.outputs[0]] = {node.inputs[0], AxisOf(node)};
    } else {
      editor.graph.nodes.push_back(std::move(node));
    }
  }
  for (const auto& [input, variable] : variables) {
    if (variable.whole == kNoValue) vary(input, input, std::nullopt);
    renamed[input] = variable.whole;
  }

  std::vector<ValueId> values;
  std::vector<ValueId> saved;
  for (const auto& [id, axis] : residuals)
    saved.push_back(editor.AddInput(values.emplace_back(id), "residual", axis));
  GraphNode gradient =
      ops::Mark(ops::kGradient, std::vector<ValueId>(2 * outputs.size(), kNoValue), {});
  gradient.attributes["outputs"] = std::ssize(outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ValueId id = body.outputs[outputs[i]];
    const Split y = parts.contains(id) ? parts[id] : Split{renamed.contains(id) ? renamed[id] : id};
    gradient.inputs[i] = y.whole;
    if (has_cotangents)
      gradient.inputs[outputs.size() + i] = editor.AddInput(y.whole, "cotangent", y.axis);
  }
  for (const int input : wrt) {
    gradient.inputs.push_back(variables[body.inputs[input]].whole);
    gradient.outputs.push_back(editor.Derived(body.inputs[input], "gradient"));
  }
  gradient.inputs.insert(gradient.inputs.end(), values.begin(), values.end());
  gradient.inputs.insert(gradient.inputs.end(), saved.begin(), saved.end());
  editor.graph.nodes.push_back(gradient);
  editor.graph.outputs.clear();
  for (size_t i = 0; i < wrt.size(); ++i)
    editor.graph.outputs.push_back(
        editor.PartOf(gradient.outputs[i], variables[body.inputs[wrt[i]]].axis));
  return std::move(editor.graph);
}

absl::Status CheckPath(const Graph& body, std::span<const int> wrt, std::span<const int> outputs) {
  const std::vector<bool> varies = ValuesThatVary(body, wrt);
  const std::vector<bool> matters = ValuesThatMatter(body, outputs);
  for (const GraphNode& node : body.nodes) {
    if (Any(node.outputs, varies) && Any(node.outputs, matters) &&
        ops::DifferentiabilityOf(node) == Differentiable::kNo)
      return NoGradient(body, node);
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<bool> OutputsThatVary(const Graph& body, std::span<const int> wrt) {
  return At(ValuesThatVary(body, wrt), body.outputs);
}

std::vector<bool> InputsThatMatter(const Graph& body, std::span<const int> outputs) {
  return At(ValuesThatMatter(body, outputs), body.inputs);
}

absl::Status NoGradient(const Graph& graph, const GraphNode& node) {
  const std::string reason = HostReason(node);
  return Unimplemented(DescribeNode(graph, node), " has no gradient",
                       reason.empty() ? "" : ", since it runs on the host: ", reason,
                       "; leave what it reads out of wrt, or give its outputs no cotangent");
}

Graph ForwardBody(const Graph& body, std::span<const Residual> residuals) {
  Editor editor(body);
  for (const auto& [id, axis] : residuals) editor.graph.outputs.push_back(editor.PartOf(id, axis));
  return std::move(editor.graph);
}

absl::StatusOr<Graph> BackwardBody(const Graph& body, std::span<const int> wrt,
                                   std::span<const int> outputs,
                                   std::span<const Residual> residuals) {
  SUBJIT_RETURN_IF_ERROR(CheckPath(body, wrt, outputs));
  return Backward(body, wrt, outputs, residuals, /*has_cotangents=*/true);
}

absl::StatusOr<std::vector<Residual>> PlanResiduals(const Graph& body, std::span<const int> wrt,
                                                    const Signature& signature) {
  // An output that has no gradient is refused only if it gets a cotangent.
  std::vector<int> outputs;
  const std::vector<bool> varies = OutputsThatVary(body, wrt);
  for (int i = 0; i < std::ssize(varies); ++i) {
    if (varies[i]) outputs.push_back(i);
  }
  if (!CheckPath(body, wrt, outputs).ok())
    std::erase_if(outputs, [&](int output) { return !CheckPath(body, wrt, {&output, 1}).ok(); });
  if (outputs.empty()) return std::vector<Residual>();
  SUBJIT_ASSIGN_OR_RETURN(std::vector<Residual> residuals,
                          ChooseResiduals(Backward(body, wrt, outputs, {}, false), signature));
  std::erase_if(residuals, [&](const Residual& each) { return each.value >= body.values.size(); });
  return residuals;
}

}  // namespace subjit
