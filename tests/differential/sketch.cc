#include "tests/differential/sketch.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "support/overloaded.h"

namespace subjit::differential {
namespace {

constexpr int kOpset = 22;
constexpr int64_t kMostElementsListed = 8;

std::string Show(const Tensor& tensor) {
  std::vector<double> elements(std::min(tensor.size(), kMostElementsListed));
  for (size_t i = 0; i < elements.size(); ++i) {
    elements[i] = tensor.GetDouble(static_cast<int64_t>(i));
  }
  return absl::StrCat(FormatType(tensor.dtype(), tensor.shape()), " {",
                      absl::StrJoin(elements, ","),
                      tensor.size() > kMostElementsListed ? ",...}" : "}");
}

std::string Show(const Attribute& attribute) {
  return std::visit(
      Overloaded{[](int64_t x) { return absl::StrCat(x); }, [](float x) { return absl::StrCat(x); },
                 [](const std::string& x) { return absl::StrCat("\"", x, "\""); },
                 [](const std::vector<int64_t>& x) { return "[" + absl::StrJoin(x, ",") + "]"; },
                 [](const auto&) { return std::string("..."); }},
      attribute);
}

}  // namespace

ValueId Sketch::AddValue(GraphValue value) {
  value.name = absl::StrCat("v", pool_.values.size());
  pool_.values.push_back(std::move(value));
  return static_cast<ValueId>(pool_.values.size() - 1);
}

ValueId Sketch::Input(DType dtype, std::vector<DeclaredDim> shape) {
  return pool_.inputs.emplace_back(AddValue({.dtype = dtype, .shape = std::move(shape)}));
}

ValueId Sketch::Constant(Tensor data) {
  std::vector<DeclaredDim> shape;
  for (int64_t size : data.shape()) shape.push_back({.size = size});
  return AddValue({.dtype = data.dtype(), .shape = std::move(shape), .data = std::move(data)});
}

ValueId Sketch::Node(const Op& op, std::vector<ValueId> inputs) {
  GraphNode node = {.domain = op.domain,
                    .op_type = op.type,
                    .opset = op.domain.empty() ? kOpset : 1,
                    .inputs = std::move(inputs),
                    .attributes = op.attributes};
  for (int i = 0; i < op.outputs; ++i) node.outputs.push_back(AddValue({}));
  return pool_.nodes.emplace_back(std::move(node)).outputs[0];
}

void Sketch::MakeInput(ValueId id, DType dtype, std::vector<DeclaredDim> shape) {
  for (GraphNode& node : pool_.nodes) {
    if (std::ranges::count(node.outputs, id) > 0)
      std::ranges::replace(node.outputs, id, AddValue({}));
  }
  pool_.values[id].dtype = dtype;
  pool_.values[id].shape = std::move(shape);
  pool_.inputs.push_back(id);
}

Graph Sketch::Cut(const std::vector<ValueId>& outputs) const {
  Graph graph = {.name = "random"};
  std::vector<ValueId> kept(pool_.values.size(), kNoValue);
  auto is_kept = [&](ValueId id) { return kept[id] != kNoValue; };
  auto keep = [&](std::vector<ValueId> ids) {
    for (ValueId& id : ids) {
      if (!is_kept(id)) {
        kept[id] = static_cast<ValueId>(graph.values.size());
        graph.values.push_back(pool_.values[id]);
      }
      id = kept[id];
    }
    return ids;
  };

  graph.outputs = keep(outputs);
  for (const GraphNode& node : std::views::reverse(pool_.nodes)) {
    if (std::ranges::none_of(node.outputs, is_kept)) continue;
    GraphNode& copy = graph.nodes.emplace_back(node);
    copy.inputs = keep(node.inputs);
    copy.outputs = keep(node.outputs);
  }
  std::ranges::reverse(graph.nodes);
  for (ValueId id : pool_.inputs) {
    if (is_kept(id)) graph.inputs.push_back(kept[id]);
  }
  return graph;
}

std::string Listing(const Graph& graph) {
  auto names = [&](const std::vector<ValueId>& ids) {
    return absl::StrJoin(ids, ", ",
                         [&](std::string* out, ValueId id) { *out += graph.values[id].name; });
  };
  auto show_dim = [](std::string* out, const DeclaredDim& dim) {
    *out += dim.size ? absl::StrCat(*dim.size) : dim.symbol;
  };
  std::string text;
  for (const GraphValue& value : std::views::reverse(graph.values)) {
    if (value.data) {
      absl::StrAppend(&text, "  ", value.name, " = ", Show(*value.data), "\n");
    } else if (value.dtype && value.shape) {
      absl::StrAppend(&text, "  ", value.name, " = input ", Name(*value.dtype), "[",
                      absl::StrJoin(*value.shape, ",", show_dim), "]\n");
    }
  }
  for (const GraphNode& node : graph.nodes) {
    absl::StrAppend(&text, "  ", names(node.outputs), " = ", node.op_type, "(", names(node.inputs),
                    ")");
    for (const auto& [name, attribute] : node.attributes) {
      absl::StrAppend(&text, " ", name, "=", Show(attribute));
    }
    text += "\n";
  }
  return absl::StrCat(text, "  return ", names(graph.outputs), "\n");
}

}  // namespace subjit::differential
