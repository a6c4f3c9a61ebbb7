#include "runtime/launch/cached_body.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "compiler/lower/lower.h"
#include "compiler/lower/op_table.h"
#include "compiler/reference/evaluator.h"
#include "graph/model.h"
#include "passes/compilation_key.h"
#include "runtime/launch/known_constants.h"
#include "support/status.h"

namespace subjit {
namespace {

// A longer constant that a shape is computed from is a table, and no list of sizes or pads.
constexpr int64_t kMostSizes = 8;

// Their result has every element of their data, unchanged.
constexpr auto kKeepsElements = std::to_array<std::string_view>(
    {"Concat", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"});

bool Any(const std::vector<ValueId>& ids, const std::vector<bool>& flags) {
  return std::ranges::any_of(ids, [&](ValueId id) { return id != kNoValue && flags[id]; });
}

// Per value: whether all its elements end up in an operand that must be known, such as a shape.
std::vector<bool> FindShapes(const Graph& graph) {
  std::vector<bool> is_shape(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const ops::OpTraits traits = ops::TraitsOf(*node);
    const bool passes_on = node->domain.empty() && Any(node->outputs, is_shape) &&
                           std::ranges::count(kKeepsElements, node->op_type) > 0;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const ValueId id = node->inputs[i];
      if (id != kNoValue && (passes_on || traits.known.contains(i))) is_shape[id] = true;
    }
  }
  return is_shape;
}

// Adds to `is_cut` the shapes that are computed from an input, a table or a cut value that is not
// itself a shape. Returns whether there are any.
bool CutShapesFromData(const Graph& graph, std::vector<bool>& is_cut) {
  const std::vector<bool> is_shape = FindShapes(graph);
  std::vector<bool> is_data(graph.values.size());
  for (size_t id = 0; id < is_data.size(); ++id) {
    const std::optional<Tensor>& data = graph.values[id].data;
    is_data[id] = (is_cut[id] || (data && data->size() > kMostSizes)) && !is_shape[id];
  }
  for (const ValueId id : graph.inputs) is_data[id] = !is_shape[id];

  bool found = false;
  for (const GraphNode& node : graph.nodes) {
    const ops::OpTraits traits = ops::TraitsOf(node);
    bool reads_data = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      reads_data |= id != kNoValue && is_data[id] && !traits.shape_only.contains(i);
    }
    for (const ValueId id : node.outputs) {
      if (id == kNoValue || !reads_data) continue;
      (is_shape[id] ? is_cut : is_data)[id] = true;
      found |= is_shape[id];
    }
  }
  return found;
}

// Leaves the nodes that the outputs need if the values in `is_given` are supplied, and returns
// their positions. A node that stays writes such a value to a new one, which nothing reads.
std::vector<int> DropProducers(Graph& graph, const std::vector<bool>& is_given) {
  std::vector<bool> is_wanted(graph.values.size());
  for (const ValueId id : graph.outputs) is_wanted[id] = !is_given[id];
  std::vector<int> kept;
  for (int position = static_cast<int>(graph.nodes.size()); position-- > 0;) {
    if (!Any(graph.nodes[position].outputs, is_wanted)) continue;
    kept.push_back(position);
    for (const ValueId id : graph.nodes[position].inputs) {
      if (id != kNoValue) is_wanted[id] = !is_given[id];
    }
  }
  std::ranges::reverse(kept);

  std::vector<GraphNode> nodes;
  for (const int position : kept) {
    for (ValueId& id : nodes.emplace_back(std::move(graph.nodes[position])).outputs) {
      if (id == kNoValue || !is_given[id]) continue;
      graph.values.push_back({.name = graph.values[id].name + "_unused"});
      id = static_cast<ValueId>(graph.values.size() - 1);
    }
  }
  graph.nodes = std::move(nodes);
  return kept;
}

// In the order of their first use, which does not depend on how values are numbered.
std::vector<ValueId> ValuesRead(const Graph& graph) {
  std::vector<ValueId> read;
  std::vector<bool> is_read(graph.values.size());
  const auto add = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      if (id == kNoValue || is_read[id]) continue;
      is_read[id] = true;
      read.push_back(id);
    }
  };
  for (const GraphNode& node : graph.nodes) add(node.inputs);
  add(graph.outputs);
  return read;
}

// One number, however often it is repeated, is an exponent, a bound, an index or a switch.
bool HasSeveralNumbers(const Tensor& tensor) {
  const int step = SizeOf(tensor.dtype());
  return tensor.size() > 1 &&
         std::memcmp(tensor.data(), tensor.data() + step, tensor.byte_size() - step) != 0;
}

GraphValue ConstantArgumentFor(const GraphValue& constant) {
  GraphValue argument = DeclarationOf(constant);
  argument.is_constant_argument = true;
  return argument;
}

}  // namespace

CachedBody::CachedBody(std::shared_ptr<const Graph> original, const Digest& key)
    : graph_(std::move(original)), key_(key) {
  Graph graph = *graph_;
  origins_.resize(graph.nodes.size());
  std::iota(origins_.begin(), origins_.end(), 0);
  std::vector<bool> is_cut(graph.values.size());
  bool cuts = false;
  // What was a shape only to a node that is dropped is data in the next round.
  while (CutShapesFromData(graph, is_cut)) {
    cuts = true;
    std::vector<int> kept = DropProducers(graph, is_cut);
    for (int& position : kept) position = origins_[position];
    origins_ = std::move(kept);
    is_cut.resize(graph.values.size());
  }

  const std::vector<bool> needed = ValuesNeededAtCompileTime(graph);
  const std::vector<ByValue> known = FindKnownConstants(graph);
  for (int input = 0; input < std::ssize(graph.inputs); ++input) {
    const bool is_needed = needed[graph.inputs[input]];
    by_value_.push_back(is_needed || known[input] != ByValue::kNever);
    if (by_value_.back() && !is_needed) known_constants_.push_back(input);
  }
  std::vector<ValueId> shapes;
  for (const ValueId id : ValuesRead(graph)) {
    GraphValue& value = graph.values[id];
    if (is_cut[id]) {
      shapes.push_back(id);
      value = {.name = value.name};
    } else if (value.data && !needed[id] && HasSeveralNumbers(*value.data)) {
      weights_.push_back(*value.data);
      value = ConstantArgumentFor(value);
      graph.inputs.push_back(id);
    }
  }
  if (!cuts && weights_.empty()) return;

  if (cuts) {
    graph.inputs.insert(graph.inputs.end(), shapes.begin(), shapes.end());
    auto source = std::make_unique<Graph>(*graph_);
    source->outputs = std::move(shapes);
    // A custom op's plan goes by the position of its node.
    if (std::ranges::none_of(source->nodes, IsCustom))
      DropProducers(*source, std::vector<bool>(source->values.size()));
    shapes_ = std::move(source);
  }
  key_ = CompilationKey(graph);
  graph_ = std::make_shared<const Graph>(std::move(graph));
}

absl::StatusOr<Signature> CachedBody::Translate(Signature signature, bool bake_shapes,
                                                CustomPlans& plans) const {
  if (signature.size() != by_value_.size()) {
    return InvalidArgument("a signature does not fit its subgraph");
  }
  std::vector<Tensor> shapes;
  if (shapes_ != nullptr) {
    Signature plain = signature;  // That graph has other outputs.
    for (ArgumentSignature& argument : plain) argument.growth.reset();
    SUBJIT_ASSIGN_OR_RETURN(const ir::Function function,
                            Lower(*shapes_, plain, bake_shapes, plans));
    SUBJIT_ASSIGN_OR_RETURN(shapes, ir::Evaluate(function, {}));
    const CustomPlans original = std::exchange(plans, {});
    for (int node = 0; node < origins_.size(); ++node) {
      const auto plan = original.find(origins_[node]);
      if (plan != original.end()) plans[node] = plan->second;
    }
  }

  for (size_t i = 0; i < by_value_.size(); ++i) {
    if (!by_value_[i]) signature[i].value.reset();
  }
  for (const Tensor& weight : weights_) signature.push_back({weight.dtype(), weight.shape()});
  for (const Tensor& shape : shapes) {
    const auto* const bytes = reinterpret_cast<const char*>(shape.data());
    signature.push_back({.dtype = shape.dtype(),
                         .shape = shape.shape(),
                         .value = std::string(bytes, bytes + shape.byte_size())});
  }

  if (std::ranges::any_of(graph_->nodes, IsCustom)) {
    SUBJIT_RETURN_IF_ERROR(Lower(*graph_, signature, bake_shapes, plans).status());
  }
  return signature;
}

}  // namespace subjit
