// How a graph attribute, such as a loop's body, uses values of the graph around it.
//
// ONNX lets it name them. Here they are explicit, so that no pass has to look inside: the last
// CaptureCount(node) inputs of a node are passed as the last inputs of each of its graphs.

#ifndef SUBJIT_GRAPH_CAPTURES_H_
#define SUBJIT_GRAPH_CAPTURES_H_

#include <cstdint>
#include <variant>

#include "graph/graph.h"

namespace subjit {

inline constexpr char kCapturesAttribute[] = "subjit.captures";

inline int64_t CaptureCount(const GraphNode& node) {
  const auto found = node.attributes.find(kCapturesAttribute);
  const auto* count = found == node.attributes.end() ? nullptr : get_if<int64_t>(&found->second);
  return count == nullptr ? 0 : *count;
}

}  // namespace subjit

#endif  // SUBJIT_GRAPH_CAPTURES_H_
