// The subjit_graph_* functions that add to a graph.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "api/boundary.h"
#include "api/dlpack.h"
#include "api/graph_handle.h"
#include "graph/graph.h"
#include "graph/limits.h"

namespace subjit::api {
namespace {

absl::StatusOr<std::vector<DeclaredDim>> ImportShape(const subjit_value& value) {
  if (value.rank < 0) return InvalidArgument("the rank is ", value.rank);
  SUBJIT_REQUIRE_ARRAY(value.shape, value.rank);
  std::vector<DeclaredDim> shape;
  for (int32_t axis = 0; axis < value.rank; ++axis) {
    const int64_t size = value.shape[axis];
    if (size >= 0) {
      shape.push_back({.size = size});
    } else if (size == SUBJIT_DYNAMIC) {
      shape.push_back({.symbol = value.symbols != nullptr ? TextOrEmpty(value.symbols[axis]) : ""});
    } else {
      return InvalidArgument("dimension ", axis, " is ", size,
                             "; expected a size or SUBJIT_DYNAMIC");
    }
  }
  return shape;
}

absl::StatusOr<GraphValue> ImportValue(const subjit_value& from) {
  if (static_cast<unsigned>(from.kind) > SUBJIT_VALUE_CONSTANT) {
    return InvalidArgument(static_cast<int>(from.kind), " is not a subjit_value_kind");
  }
  if ((from.kind == SUBJIT_VALUE_CONSTANT) != (from.data != nullptr)) {
    return InvalidArgument("a SUBJIT_VALUE_CONSTANT needs data, and no other kind takes any");
  }
  GraphValue value = {.name = TextOrEmpty(from.name),
                      .is_constant_argument = from.kind == SUBJIT_VALUE_CONSTANT_INPUT};
  if (from.data != nullptr) {
    SUBJIT_ASSIGN_OR_RETURN(value.data, ImportCopy(*from.data));
    value.dtype = value.data->dtype();
    value.shape.emplace();
    for (const int64_t size : value.data->shape()) value.shape->push_back({.size = size});
    return value;
  }
  if (from.dtype.bits != 0) {
    SUBJIT_ASSIGN_OR_RETURN(value.dtype, ImportDType(from.dtype));
  }
  if (from.has_shape != 0 || from.rank != 0) {
    SUBJIT_ASSIGN_OR_RETURN(value.shape, ImportShape(from));
  }
  return value;
}

absl::StatusOr<std::vector<ValueId>> ImportIds(const Graph& graph, std::span<const int32_t> ids) {
  for (const int32_t id : ids) {
    if (id != SUBJIT_NO_VALUE) SUBJIT_RETURN_IF_ERROR(CheckIndex("value", id, graph.values.size()));
  }
  return std::vector<ValueId>(ids.begin(), ids.end());
}

absl::StatusOr<GraphNode> ImportNode(const Graph& graph, const subjit_node& from) {
  GraphNode node = {.name = TextOrEmpty(from.name),
                    .domain = TextOrEmpty(from.domain),
                    .op_type = TextOrEmpty(from.op_type),
                    .opset = from.opset};
  if (node.domain == "ai.onnx") node.domain.clear();
  if (node.op_type.empty()) return InvalidArgument("it has no op_type");
  if (node.domain.empty() && node.opset < 1) {
    return InvalidArgument("the opset is ", node.opset, ", but ONNX's ", node.op_type,
                           " needs the version whose semantics it has, such as 21");
  }
  SUBJIT_REQUIRE_ARRAY(from.inputs, from.input_count);
  SUBJIT_REQUIRE_ARRAY(from.outputs, from.output_count);
  SUBJIT_ASSIGN_OR_RETURN(node.inputs, ImportIds(graph, {from.inputs, from.input_count}));
  SUBJIT_ASSIGN_OR_RETURN(node.outputs, ImportIds(graph, {from.outputs, from.output_count}));
  return node;
}

template <typename T>
std::span<const T> Values(const subjit_attribute& attribute) {
  return {static_cast<const T*>(attribute.values), attribute.count};
}

template <typename T>
std::vector<T> CopyValues(const subjit_attribute& attribute) {
  return {Values<T>(attribute).begin(), Values<T>(attribute).end()};
}

absl::StatusOr<Attribute> ImportSubgraph(const subjit_graph& inner, subjit_graph& outer) {
  if (inner.nesting >= kMaxNesting) {
    return InvalidArgument("graphs are nested more than ", kMaxNesting, " deep");
  }
  SUBJIT_ASSIGN_OR_RETURN(Graph graph, ImportGraph(&inner));
  outer.nesting = std::max(outer.nesting, inner.nesting + 1);
  return std::make_shared<const Graph>(std::move(graph));
}

absl::StatusOr<Attribute> ImportAttribute(const subjit_attribute& from, subjit_graph& owner) {
  SUBJIT_REQUIRE_ARRAY(from.values, from.count);
  if (from.type < SUBJIT_ATTRIBUTE_FLOATS && from.count != 1) {
    return InvalidArgument("the count is ", from.count, ", but this type has one value");
  }
  switch (from.type) {
    case SUBJIT_ATTRIBUTE_INT:
      return Values<int64_t>(from)[0];
    case SUBJIT_ATTRIBUTE_FLOAT:
      return Values<float>(from)[0];
    case SUBJIT_ATTRIBUTE_STRING:
      return TextOrEmpty(Values<const char*>(from)[0]);
    case SUBJIT_ATTRIBUTE_TENSOR:
      return ImportCopy(Values<DLTensor>(from)[0]);
    case SUBJIT_ATTRIBUTE_GRAPH:
      return ImportSubgraph(Values<subjit_graph>(from)[0], owner);
    case SUBJIT_ATTRIBUTE_FLOATS:
      return CopyValues<float>(from);
    case SUBJIT_ATTRIBUTE_INTS:
      return CopyValues<int64_t>(from);
    case SUBJIT_ATTRIBUTE_STRINGS: {
      std::vector<std::string> texts;
      for (const char* text : Values<const char*>(from)) texts.push_back(TextOrEmpty(text));
      return texts;
    }
  }
  return InvalidArgument(static_cast<int>(from.type), " is not a subjit_attribute_type");
}

// Says which thing an error is about.
absl::Status About(const absl::Status& error, const char* noun, const char* name) {
  return Annotate(error, absl::StrCat(noun, " \"", TextOrEmpty(name), "\""));
}

}  // namespace

extern "C" subjit_status* subjit_graph_add_value(subjit_graph* graph, const subjit_value* value,
                                                 int32_t* index) {
  return Enter([&] {
    SUBJIT_REQUIRE(graph);
    SUBJIT_ASSIGN_OR_RETURN(const subjit_value from, ReadStruct(value, "value"));
    absl::StatusOr<GraphValue> imported = ImportValue(from);
    if (!imported.ok()) return About(imported.status(), "value", from.name);

    Graph& edited = graph->Edit();
    const auto id = static_cast<ValueId>(edited.values.size());
    edited.values.push_back(*std::move(imported));
    if (from.kind == SUBJIT_VALUE_INPUT || from.kind == SUBJIT_VALUE_CONSTANT_INPUT) {
      edited.inputs.push_back(id);
    }
    if (index != nullptr) *index = id;
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_graph_add_node(subjit_graph* graph, const subjit_node* node,
                                                int32_t* index) {
  return Enter([&] {
    SUBJIT_REQUIRE(graph);
    SUBJIT_ASSIGN_OR_RETURN(const subjit_node from, ReadStruct(node, "node"));
    absl::StatusOr<GraphNode> imported = ImportNode(graph->graph(), from);
    if (!imported.ok()) return About(imported.status(), "node", from.name);

    std::vector<GraphNode>& nodes = graph->Edit().nodes;
    nodes.push_back(*std::move(imported));
    if (index != nullptr) *index = static_cast<int32_t>(nodes.size() - 1);
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_graph_set_attribute(subjit_graph* graph, int32_t node,
                                                     const subjit_attribute* attribute) {
  return Enter([&] {
    SUBJIT_REQUIRE(graph);
    SUBJIT_RETURN_IF_ERROR(CheckIndex("node", node, graph->graph().nodes.size()));
    SUBJIT_ASSIGN_OR_RETURN(const subjit_attribute from, ReadStruct(attribute, "attribute"));
    SUBJIT_REQUIRE(from.name);
    absl::StatusOr<Attribute> imported = ImportAttribute(from, *graph);
    if (!imported.ok()) return About(imported.status(), "attribute", from.name);
    graph->Edit().nodes[node].attributes.insert_or_assign(from.name, *std::move(imported));
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_graph_add_output(subjit_graph* graph, int32_t value) {
  return Enter([&] {
    SUBJIT_REQUIRE(graph);
    SUBJIT_RETURN_IF_ERROR(CheckIndex("value", value, graph->graph().values.size()));
    graph->Edit().outputs.push_back(value);
    return absl::OkStatus();
  });
}

}  // namespace subjit::api
