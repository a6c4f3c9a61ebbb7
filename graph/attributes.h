// Reading a node's attributes.

#ifndef SUBJIT_GRAPH_ATTRIBUTES_H_
#define SUBJIT_GRAPH_ATTRIBUTES_H_

#include <string_view>
#include <variant>

#include "graph/graph.h"

namespace subjit {

// Null if the node has no attribute of this name and type.
template <typename T>
const T* FindAttribute(const GraphNode& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  return found == node.attributes.end() ? nullptr : std::get_if<T>(&found->second);
}

}  // namespace subjit

#endif  // SUBJIT_GRAPH_ATTRIBUTES_H_
