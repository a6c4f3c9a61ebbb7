// Part of subjit.hpp: converts between its graph types and the structs of subjit.h.

#ifndef SUBJIT_DETAIL_GRAPH_HPP_
#define SUBJIT_DETAIL_GRAPH_HPP_

#include "subjit/subjit.hpp"

namespace subjit {
inline namespace v1 {
namespace detail {

template <typename T>
std::span<const T> Values(const subjit_attribute& attribute) {
  return {static_cast<const T*>(attribute.values), attribute.count};
}

template <typename To, typename From = To>
std::vector<To> CopyValues(const subjit_attribute& attribute) {
  const std::span<const From> values = Values<From>(attribute);
  return std::vector<To>(values.begin(), values.end());
}

inline Attribute ToAttribute(const subjit_attribute& attribute) {
  switch (attribute.type) {
    case SUBJIT_ATTRIBUTE_INT:
      return Values<int64_t>(attribute)[0];
    case SUBJIT_ATTRIBUTE_FLOAT:
      return Values<float>(attribute)[0];
    case SUBJIT_ATTRIBUTE_STRING:
      return std::string(Values<const char*>(attribute)[0]);
    case SUBJIT_ATTRIBUTE_TENSOR:
      return Values<DLTensor>(attribute)[0];
    case SUBJIT_ATTRIBUTE_GRAPH:
      return GraphView(static_cast<const subjit_graph*>(attribute.values));
    case SUBJIT_ATTRIBUTE_FLOATS:
      return CopyValues<float>(attribute);
    case SUBJIT_ATTRIBUTE_INTS:
      return CopyValues<int64_t>(attribute);
    case SUBJIT_ATTRIBUTE_STRINGS:
      return CopyValues<std::string, const char*>(attribute);
  }
  throw Error(SUBJIT_UNIMPLEMENTED,
              "the type of attribute " + Text(attribute.name) + " is newer than this subjit.hpp");
}

}  // namespace detail

inline Value GraphView::value(ValueId id) const {
  const auto from = detail::Get<subjit_value>(subjit_graph_get_value, graph_, id);
  Value value = {.name = from.name, .kind = from.kind, .dtype = from.dtype, .data = from.data};
  if (from.is_part != 0) value.part_axis = from.part_axis;
  if (from.has_shape == 0) return value;
  value.shape.emplace();
  for (int32_t axis = 0; axis < from.rank; ++axis) {
    Dim& dim = value.shape->emplace_back(from.shape[axis]);
    if (from.symbols != nullptr) dim.symbol = detail::Text(from.symbols[axis]);
  }
  return value;
}

inline Node GraphView::node(NodeId id) const {
  const auto from = detail::Get<subjit_node>(subjit_graph_get_node, graph_, id);
  Node node = {.name = from.name,
               .domain = from.domain,
               .op_type = from.op_type,
               .opset = from.opset,
               .inputs = {from.inputs, from.inputs + from.input_count},
               .outputs = {from.outputs, from.outputs + from.output_count},
               .compilation_key = detail::Text(from.compilation_key),
               .reason = detail::Text(from.reason)};
  if (from.body != nullptr) node.body.emplace(from.body);
  for (size_t i = 0; i < from.attribute_count; ++i) {
    const auto attribute = detail::Get<subjit_attribute>(subjit_graph_get_attribute, graph_, id, i);
    node.attributes.emplace(attribute.name, detail::ToAttribute(attribute));
  }
  return node;
}

inline Graph GraphView::Override(const std::vector<std::string>& names) const {
  return Graph(detail::Make<subjit_graph>(subjit_graph_override, graph_,
                                          detail::Texts(names).data(), names.size()));
}

inline Graph GraphView::WithWeightsAsInputs(const std::vector<std::string>& names) const {
  return Graph(detail::Make<subjit_graph>(subjit_graph_weights_as_inputs, graph_,
                                          detail::Texts(names).data(), names.size()));
}

inline Graph GraphView::Partition(const Options& options, Filter keep) const {
  const subjit_node_filter filter = [](void* user, const subjit_graph* graph, NodeId id,
                                       int* kept) {
    return detail::Catch([&] { *kept = (*static_cast<Filter*>(user))(GraphView(graph), id); });
  };
  return Graph(detail::Make<subjit_graph>(subjit_graph_partition, graph_, options.get(),
                                          keep ? filter : nullptr, &keep));
}

inline ValueId Graph::AddValue(const Value& value) {
  std::vector<int64_t> sizes;
  std::vector<const char*> symbols;
  if (value.shape) {
    for (const Dim& dim : *value.shape) {
      sizes.push_back(dim.size);
      symbols.push_back(dim.symbol.c_str());
    }
  }
  const subjit_value description = {.struct_size = sizeof(subjit_value),
                                    .name = value.name.c_str(),
                                    .kind = value.kind,
                                    .dtype = value.dtype,
                                    .has_shape = value.shape.has_value(),
                                    .rank = static_cast<int32_t>(sizes.size()),
                                    .shape = sizes.data(),
                                    .symbols = symbols.data(),
                                    .data = value.data,
                                    .is_part = 0,
                                    .part_axis = 0};
  ValueId id = 0;
  detail::Check(subjit_graph_add_value(owner_.get(), &description, &id));
  return id;
}

inline NodeId Graph::AddNode(const Node& node) {
  subjit_node description{};
  description.struct_size = sizeof description;
  description.name = node.name.c_str();
  description.domain = node.domain.c_str();
  description.op_type = node.op_type.c_str();
  description.opset = node.opset;
  description.inputs = node.inputs.data();
  description.input_count = node.inputs.size();
  description.outputs = node.outputs.data();
  description.output_count = node.outputs.size();
  NodeId id = 0;
  detail::Check(subjit_graph_add_node(owner_.get(), &description, &id));
  for (const auto& [name, attribute] : node.attributes) SetAttribute(id, name, attribute);
  return id;
}

inline void Graph::SetAttribute(NodeId node, const std::string& name, const Attribute& attribute) {
  const auto set = [&](const void* values, size_t count = 1) {
    const auto type = static_cast<subjit_attribute_type>(attribute.index() + 1);
    const subjit_attribute description = {sizeof description, name.c_str(), type, values, count};
    detail::Check(subjit_graph_set_attribute(owner_.get(), node, &description));
  };
  std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (std::is_same_v<T, std::string>) {
          const char* text = value.c_str();
          set(&text);
        } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
          std::vector<const char*> texts;
          for (const std::string& text : value) texts.push_back(text.c_str());
          set(texts.data(), texts.size());
        } else if constexpr (std::is_same_v<T, GraphView>) {
          set(value.get());
        } else if constexpr (requires { value.size(); }) {
          set(value.data(), value.size());
        } else {
          set(&value);
        }
      },
      attribute);
}

}  // namespace v1
}  // namespace subjit

#endif  // SUBJIT_DETAIL_GRAPH_HPP_
