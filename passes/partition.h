// Replaces the nodes that can be compiled with as few Launch nodes as the graph allows.
//
//   SUBJIT_ASSIGN_OR_RETURN(Graph partitioned, Partition(graph, {.deny_ops = {"Floor"}}));
//   for (const GraphNode& node : partitioned.nodes) {
//     if (IsLaunch(node)) Use(LaunchKey(node)); else Print(HostReason(node));
//   }
//
// The result has the same values, inputs and outputs, with the same ids. Nodes that no output needs
// are dropped. A Scan is compiled if all of its body can be. The bodies of other Scans, and of If
// and Loop, are partitioned too. Launch nodes that are there already are checked and kept, with
// their keys computed afresh. Time is linear in the graph's size.

#ifndef SUBJIT_PASSES_PARTITION_H_
#define SUBJIT_PASSES_PARTITION_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "passes/launch_node.h"

namespace subjit {

struct PartitionOptions {
  std::vector<std::string> deny_ops;
  std::vector<std::string> allow_ops;  // Empty allows all.
  int min_cluster_size = 1;

  // Asked once about each node of the outermost graph that could otherwise be compiled, by its
  // position. False leaves the node to the host.
  std::function<bool(const Graph& graph, int node)> predicate;
};

// Requires a graph that ValidateAndSort has accepted. Refuses options that name an unknown op.
absl::StatusOr<Graph> Partition(const Graph& graph, const PartitionOptions& options = {});

}  // namespace subjit

#endif  // SUBJIT_PASSES_PARTITION_H_
