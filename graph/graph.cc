#include "graph/graph.h"

#include "absl/strings/str_cat.h"

namespace subjit {

std::string DescribeNode(const Graph& graph, const GraphNode& node) {
  if (node.name.empty() && !node.outputs.empty() && node.outputs[0] != kNoValue) {
    return absl::StrCat("the node that makes \"", graph.values[node.outputs[0]].name, "\" (",
                        node.op_type, ")");
  }
  return absl::StrCat("node \"", node.name, "\" (", node.op_type, ")");
}

}  // namespace subjit
