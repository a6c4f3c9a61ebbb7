// What partitioning leaves in a graph: Launch nodes, and host nodes that say why they are not.
//
// A Launch node is the op "Launch" of the domain "subjit". Its string attribute "compilation_key"
// is a Digest in hex, and its graph attribute "body" is the subgraph, which it owns. Its inputs and
// outputs are those of the body, by position. Its opset is the version of this format.

#ifndef SUBJIT_PASSES_LAUNCH_NODE_H_
#define SUBJIT_PASSES_LAUNCH_NODE_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "graph/graph.h"
#include "support/digest.h"

namespace subjit {

inline constexpr char kLaunchDomain[] = "subjit";
inline constexpr int kLaunchFormatVersion = 1;
inline constexpr char kKeyAttribute[] = "compilation_key";
inline constexpr char kBodyAttribute[] = "body";
inline constexpr char kReasonAttribute[] = "__subjit_reason";  // ONNX's checker allows "__".

inline constexpr char kRandomReason[] = "it draws random numbers";

bool IsLaunch(const GraphNode& node);

// Makes `node` the Launch of `body`, which is registered under its key. The wiring is the caller's.
void SetLaunchBody(GraphNode& node, std::shared_ptr<const Graph> body);

// Checks a Launch node that a file or a host made, and then keys and registers its body afresh. A
// stored key is never trusted.
absl::Status AdoptLaunchNode(const Graph& graph, GraphNode& node);

// These require a Launch node that SetLaunchBody made, as all that Partition returns are.
Digest LaunchKey(const GraphNode& node);
const std::shared_ptr<const Graph>& LaunchBody(const GraphNode& node);

// Why Partition left a node to the host. Empty for a Launch node.
std::string HostReason(const GraphNode& node);

}  // namespace subjit

#endif  // SUBJIT_PASSES_LAUNCH_NODE_H_
