#include "passes/gradient_graphs.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "compiler/lower/differentiable.h"
#include "graph/model.h"
#include "passes/gradient_bodies.h"
#include "support/status.h"

namespace subjit {
namespace {

constexpr int kOpset = 21;

ValueId AddValue(Graph& graph, const std::string& name, const char* role) {
  graph.values.push_back({.name = absl::StrCat(name, ":", role)});
  return static_cast<ValueId>(graph.values.size() - 1);
}

ValueId Apply(Graph& graph, const char* op_type, std::vector<ValueId> inputs) {
  const ValueId output = AddValue(graph, graph.values[inputs[0]].name, op_type);
  graph.nodes.push_back(
      {.op_type = op_type, .opset = kOpset, .inputs = std::move(inputs), .outputs = {output}});
  return output;
}

void SetBody(GraphNode& launch, Graph body) {
  SetLaunchBody(launch, std::make_shared<const Graph>(std::move(body)));
}

std::vector<int> Positions(std::span<const ValueId> ids, const auto& holds) {
  std::vector<int> positions;
  for (int i = 0; i < std::ssize(ids); ++i) {
    if (ids[i] != kNoValue && holds(i)) positions.push_back(i);
  }
  return positions;
}

}  // namespace

absl::StatusOr<GradientGraphs> GradientGraphs::Create(Graph source,
                                                      std::span<const std::string> wrt,
                                                      const PartitionOptions& options) {
  if (wrt.empty()) return InvalidArgument("wrt is empty; name inputs or weights");
  GradientGraphs graphs;
  const size_t input_count = source.inputs.size();
  std::map<ValueId, Tensor> weights;
  for (const std::string& name : wrt) {
    if (std::ranges::count(wrt, name) > 1) return InvalidArgument("wrt names \"", name, "\" twice");
    const auto has_name = [&](ValueId id) { return source.values[id].name == name; };
    if (std::ranges::none_of(source.inputs, has_name)) {
      const std::optional<GraphValue> weight = FindWeight(source, name);
      if (!weight || !weight->data)
        return InvalidArgument("wrt names \"", name,
                               "\", but the model has no such input or weight");
      MakeInput(source, *weight);
      weights[source.inputs.back()] = *weight->data;
      source.values[source.inputs.back()].is_constant_argument = true;
    }
    const ValueId id =
        graphs.variables_.emplace_back(*std::ranges::find_if(source.inputs, has_name));
    const GraphValue& value = source.values[id];
    if (value.is_container() || !IsFloat(value.dtype.value_or(DType::kFloat32)))
      return InvalidArgument("wrt names \"", name, "\", which is not a tensor of floats");
  }
  SUBJIT_ASSIGN_OR_RETURN(graphs.graph_, Partition(source, options));
  Graph& graph = graphs.graph_;
  graph.inputs.resize(input_count);
  for (const auto& [id, data] : weights) {
    graph.values[id].data = data;
    graph.values[id].is_constant_argument = false;
  }

  graphs.varies_.resize(graph.values.size());
  for (const ValueId id : graphs.variables_) graphs.varies_[id] = true;
  for (int position = 0; position < std::ssize(graph.nodes); ++position) {
    const GraphNode& node = graph.nodes[position];
    const std::vector<int> inputs = graphs.InputsThatVary(position);
    if (inputs.empty() || ops::DifferentiabilityOf(node) == ops::Differentiable::kNoFloats)
      continue;
    const std::vector<bool> outputs = IsLaunch(node) ? OutputsThatVary(*LaunchBody(node), inputs)
                                                     : std::vector<bool>(node.outputs.size(), true);
    for (const int i : Positions(node.outputs, [&](int at) { return outputs[at]; }))
      graphs.varies_[node.outputs[i]] = true;
  }
  return graphs;
}

std::vector<int> GradientGraphs::InputsThatVary(int node) const {
  const std::vector<ValueId>& inputs = graph_.nodes[node].inputs;
  return Positions(inputs, [&](int i) { return varies_[inputs[i]]; });
}

std::span<const Residual> GradientGraphs::ResidualsOf(int node) const {
  const auto found = residuals_.find(node);
  return found == residuals_.end() ? std::span<const Residual>() : found->second;
}

std::vector<ValueId> GradientGraphs::SavedBetweenLaunches() const {
  std::vector<bool> is_at_hand(graph_.values.size());
  for (const ValueId id : graph_.inputs) is_at_hand[id] = true;
  std::vector<ValueId> saved;
  for (int position = 0; position < std::ssize(graph_.nodes); ++position) {
    if (!IsLaunch(graph_.nodes[position]) || InputsThatVary(position).empty()) continue;
    for (const ValueId id : graph_.nodes[position].inputs) {
      if (!is_at_hand[id] && !graph_.values[id].data) saved.push_back(id);
      is_at_hand[id] = true;
    }
  }
  return saved;
}

// A residual's name is unique, since hosts may hold them by name.
Graph GradientGraphs::Forward() const {
  Graph graph = graph_;
  const auto add_residual = [&] {
    const auto number = static_cast<int64_t>(graph.outputs.size() - graph_.outputs.size());
    return graph.outputs.emplace_back(AddValue(graph, absl::StrCat(number), "residual"));
  };
  for (const ValueId id : SavedBetweenLaunches())
    graph.nodes.push_back(
        {.op_type = "Identity", .opset = kOpset, .inputs = {id}, .outputs = {add_residual()}});
  for (const auto& [position, residuals] : residuals_) {
    GraphNode& launch = graph.nodes[position];
    for (size_t i = 0; i < residuals.size(); ++i) launch.outputs.push_back(add_residual());
    SetBody(launch, ForwardBody(*LaunchBody(launch), residuals));
  }
  return graph;
}

absl::StatusOr<Graph> GradientGraphs::Backward(std::span<const int> outputs) const {
  Graph graph = {.values = graph_.values, .inputs = graph_.inputs, .share = graph_.share};
  const auto residual_name = [&] {
    return absl::StrCat(graph.inputs.size() - graph_.inputs.size());
  };
  for (const ValueId id : SavedBetweenLaunches()) {
    graph.values[id] = {.name = residual_name() + ":residual"};
    graph.inputs.push_back(id);
  }
  std::map<int, std::vector<ValueId>> saved;
  for (const auto& [position, residuals] : residuals_) {
    for (const Residual& residual : residuals) {
      graph.inputs.push_back(
          saved[position].emplace_back(AddValue(graph, residual_name(), "residual")));
      graph.values.back().split_axis = residual.axis;
    }
  }

  std::vector<ValueId> cotangents(graph_.values.size(), kNoValue);
  const auto add = [&](ValueId id, ValueId term) {
    cotangents[id] =
        cotangents[id] == kNoValue ? term : Apply(graph, "Add", {cotangents[id], term});
  };
  for (const int output : outputs) {
    const GraphValue& value = graph_.values[graph_.outputs[output]];
    if (value.is_container() || !IsFloat(value.dtype.value_or(DType::kFloat32)))
      return InvalidArgument("output \"", value.name,
                             "\" has no cotangent, since it is not a tensor of floats");
    const ValueId cotangent = graph.inputs.emplace_back(AddValue(graph, value.name, "cotangent"));
    graph.values[cotangent].dtype = value.dtype;
    graph.values[cotangent].split_axis = value.split_axis;
    if (varies_[graph_.outputs[output]]) add(graph_.outputs[output], cotangent);
  }

  for (int position = static_cast<int>(graph_.nodes.size()); position-- > 0;) {
    const GraphNode& node = graph_.nodes[position];
    const std::vector<int> pulled =
        Positions(node.outputs, [&](int i) { return cotangents[node.outputs[i]] != kNoValue; });
    if (pulled.empty()) continue;
    if (!IsLaunch(node)) return NoGradient(graph_, node);
    std::vector<int> wrt = InputsThatVary(position);
    const std::vector<bool> matters = InputsThatMatter(*LaunchBody(node), pulled);
    std::erase_if(wrt, [&](int input) { return !matters[input]; });
    if (wrt.empty()) continue;
    SUBJIT_ASSIGN_OR_RETURN(Graph body,
                            BackwardBody(*LaunchBody(node), wrt, pulled, ResidualsOf(position)));
    GraphNode launch = {.name = node.name + "_backward", .inputs = node.inputs};
    launch.inputs.insert(launch.inputs.end(), saved[position].begin(), saved[position].end());
    for (const int i : pulled) launch.inputs.push_back(cotangents[node.outputs[i]]);
    for (const int i : wrt)
      launch.outputs.push_back(AddValue(graph, graph_.values[node.inputs[i]].name, "term"));
    SetBody(launch, std::move(body));
    graph.nodes.push_back(launch);
    for (size_t i = 0; i < wrt.size(); ++i) add(node.inputs[wrt[i]], launch.outputs[i]);
  }

  for (const ValueId id : variables_) {
    ValueId gradient = cotangents[id];
    if (gradient == kNoValue) {
      gradient = Apply(graph, "CastLike",
                       {Apply(graph, "ConstantOfShape", {Apply(graph, "Shape", {id})}), id});
    } else if (std::ranges::count(graph.inputs, gradient) > 0) {
      gradient = Apply(graph, "Identity", {gradient});
    }
    const GraphValue& variable = graph_.values[id];
    graph.values[gradient] = {.name = variable.name,
                              .dtype = variable.dtype,
                              .shape = variable.shape,
                              .split_axis = variable.split_axis};
    graph.outputs.push_back(gradient);
  }
  return graph;
}

}  // namespace subjit
