// The subjit_graph_get_* functions.

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "api/boundary.h"
#include "api/dlpack.h"
#include "api/graph_handle.h"
#include "graph/attributes.h"
#include "graph/graph.h"
#include "passes/launch_node.h"
#include "support/overloaded.h"

namespace subjit::api {
namespace {

// These are the forms that a handle keeps.

struct ShapeForm {
  explicit ShapeForm(const std::vector<DeclaredDim>& shape) {
    for (const DeclaredDim& dim : shape) {
      sizes.push_back(dim.size.value_or(SUBJIT_DYNAMIC));
      symbols.push_back(dim.symbol.empty() ? nullptr : dim.symbol.c_str());
    }
  }
  std::vector<int64_t> sizes;
  std::vector<const char*> symbols;
};

struct TensorForm {
  explicit TensorForm(const Tensor& from) : tensor(ExportView(ViewOf(from))) {}
  DLTensor tensor;
};

struct TextsForm {
  explicit TextsForm(std::span<const std::string> from) {
    for (const std::string& text : from) texts.push_back(text.c_str());
  }
  std::vector<const char*> texts;
};

struct InputsForm {
  explicit InputsForm(const Graph& graph) : is_input(graph.values.size()) {
    for (const ValueId id : graph.inputs) is_input[id] = true;
  }
  std::vector<bool> is_input;
};

struct InfoForm {
  explicit InfoForm(const ModelInfo& info) : files(info.files) {
    for (const auto& [id, declaration] : info.optional_inputs) optional_inputs.push_back(id);
  }
  std::vector<ValueId> optional_inputs;
  TextsForm files;
};

const subjit_graph* Borrow(const subjit_graph& owner, const Graph* graph) {
  return &owner.Keep<subjit_graph>(graph, graph, owner.nesting);
}

subjit_value_kind KindOf(const subjit_graph& handle, ValueId id) {
  const Graph& graph = handle.graph();
  if (graph.values[id].data) return SUBJIT_VALUE_CONSTANT;
  if (!handle.Keep<InputsForm>(&graph.inputs, graph).is_input[id]) return SUBJIT_VALUE_COMPUTED;
  return graph.values[id].is_constant_argument ? SUBJIT_VALUE_CONSTANT_INPUT : SUBJIT_VALUE_INPUT;
}

subjit_value ExportValue(const subjit_graph& handle, ValueId id) {
  const GraphValue& from = handle.graph().values[id];
  subjit_value value = {.name = from.name.c_str(),
                        .kind = KindOf(handle, id),
                        .is_part = from.split_axis.has_value(),
                        .part_axis = from.split_axis.value_or(0)};
  if (from.data) {
    value.data = &handle.Keep<TensorForm>(&from.data, *from.data).tensor;
    value.dtype = value.data->dtype;
    value.has_shape = 1;
    value.rank = value.data->ndim;
    value.shape = value.data->shape;
    return value;
  }
  if (from.dtype) value.dtype = ExportDType(*from.dtype);
  if (from.is_container()) value.dtype = kObjectDType;
  if (from.shape) {
    const auto& shape = handle.Keep<ShapeForm>(&from.shape, *from.shape);
    value.has_shape = 1;
    value.rank = static_cast<int32_t>(shape.sizes.size());
    value.shape = shape.sizes.data();
    value.symbols = shape.symbols.data();
  }
  return value;
}

// The reason is stored as an attribute, but is none of the op's.
size_t AttributeCount(const GraphNode& node) {
  return node.attributes.size() - node.attributes.count(kReasonAttribute);
}

const char* TextAttribute(const GraphNode& node, const char* name) {
  const auto* text = FindAttribute<std::string>(node, name);
  return text != nullptr ? text->c_str() : nullptr;
}

subjit_node ExportNode(const subjit_graph& handle, const GraphNode& from) {
  subjit_node node = {.name = from.name.c_str(),
                      .domain = from.domain.c_str(),
                      .op_type = from.op_type.c_str(),
                      .opset = from.opset,
                      .inputs = from.inputs.data(),
                      .input_count = from.inputs.size(),
                      .outputs = from.outputs.data(),
                      .output_count = from.outputs.size(),
                      .attribute_count = AttributeCount(from)};
  if (IsLaunch(from)) {
    node.compilation_key = TextAttribute(from, kKeyAttribute);
    const auto* body = FindAttribute<std::shared_ptr<const Graph>>(from, kBodyAttribute);
    if (body != nullptr) node.body = Borrow(handle, body->get());
  }
  node.reason = TextAttribute(from, kReasonAttribute);
  return node;
}

}  // namespace

subjit_attribute ExportAttribute(const subjit_graph& handle, const std::string& name,
                                 const Attribute& from) {
  const auto make = [&](subjit_attribute_type type, const void* values, size_t count = 1) {
    return subjit_attribute{.name = name.c_str(), .type = type, .values = values, .count = count};
  };
  const auto texts = [&](subjit_attribute_type type, std::span<const std::string> values) {
    return make(type, handle.Keep<TextsForm>(&from, values).texts.data(), values.size());
  };
  return std::visit(
      Overloaded{
          [&](const int64_t& value) { return make(SUBJIT_ATTRIBUTE_INT, &value); },
          [&](const float& value) { return make(SUBJIT_ATTRIBUTE_FLOAT, &value); },
          [&](const std::string& value) { return texts(SUBJIT_ATTRIBUTE_STRING, {&value, 1}); },
          [&](const Tensor& value) {
            return make(SUBJIT_ATTRIBUTE_TENSOR, &handle.Keep<TensorForm>(&from, value).tensor);
          },
          [&](const std::shared_ptr<const Graph>& value) {
            return make(SUBJIT_ATTRIBUTE_GRAPH, Borrow(handle, value.get()));
          },
          [&](const std::vector<float>& values) {
            return make(SUBJIT_ATTRIBUTE_FLOATS, values.data(), values.size());
          },
          [&](const std::vector<int64_t>& values) {
            return make(SUBJIT_ATTRIBUTE_INTS, values.data(), values.size());
          },
          [&](const std::vector<std::string>& values) {
            return texts(SUBJIT_ATTRIBUTE_STRINGS, values);
          }},
      from);
}

extern "C" subjit_status* subjit_graph_get_info(const subjit_graph* graph,
                                                subjit_graph_info* info) {
  return Enter([&] {
    SUBJIT_REQUIRE(graph);
    const Graph& from = graph->graph();
    const InfoForm& form = graph->Keep<InfoForm>(&graph->info, graph->info);
    return WriteStruct({.value_count = from.values.size(),
                        .node_count = from.nodes.size(),
                        .inputs = from.inputs.data(),
                        .input_count = from.inputs.size(),
                        .outputs = from.outputs.data(),
                        .output_count = from.outputs.size(),
                        .optional_inputs = form.optional_inputs.data(),
                        .optional_input_count = form.optional_inputs.size(),
                        .files = form.files.texts.data(),
                        .file_count = form.files.texts.size()},
                       info, "info");
  });
}

extern "C" subjit_status* subjit_graph_get_value(const subjit_graph* graph, int32_t index,
                                                 subjit_value* value) {
  return Enter([&] {
    SUBJIT_REQUIRE(graph);
    SUBJIT_RETURN_IF_ERROR(CheckIndex("value", index, graph->graph().values.size()));
    return WriteStruct(ExportValue(*graph, index), value, "value");
  });
}

extern "C" subjit_status* subjit_graph_get_node(const subjit_graph* graph, int32_t index,
                                                subjit_node* node) {
  return Enter([&] {
    SUBJIT_REQUIRE(graph);
    SUBJIT_RETURN_IF_ERROR(CheckIndex("node", index, graph->graph().nodes.size()));
    return WriteStruct(ExportNode(*graph, graph->graph().nodes[index]), node, "node");
  });
}

extern "C" subjit_status* subjit_graph_get_attribute(const subjit_graph* graph, int32_t node,
                                                     size_t index, subjit_attribute* attribute) {
  return Enter([&] {
    SUBJIT_REQUIRE(graph);
    SUBJIT_RETURN_IF_ERROR(CheckIndex("node", node, graph->graph().nodes.size()));
    const GraphNode& from = graph->graph().nodes[node];
    SUBJIT_RETURN_IF_ERROR(CheckIndex("attribute", index, AttributeCount(from)));
    auto entry = std::next(from.attributes.begin(), static_cast<ptrdiff_t>(index));
    if (from.attributes.contains(kReasonAttribute) && entry->first >= kReasonAttribute) ++entry;
    const auto& [name, value] = *entry;
    return WriteStruct(ExportAttribute(*graph, name, value), attribute, "attribute");
  });
}

}  // namespace subjit::api
