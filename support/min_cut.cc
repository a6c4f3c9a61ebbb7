#include "support/min_cut.h"

#include <algorithm>
#include <limits>

namespace subjit {
namespace {

constexpr int kUnreachable = -1;

}  // namespace

void FlowNetwork::Add(int from, int to, double capacity) {
  leaving_[from].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({to, capacity});
  leaving_[to].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({from, 0});
}

std::vector<bool> FlowNetwork::SinkSideOfMinimumCut(int source, int sink) && {
  std::vector<int> distances = DistancesTo(sink);
  for (; distances[source] != kUnreachable; distances = DistancesTo(sink))
    FillShortestPaths(source, sink, distances);
  std::vector<bool> reaches_sink;
  for (const int distance : distances) reaches_sink.push_back(distance != kUnreachable);
  return reaches_sink;
}

std::vector<int> FlowNetwork::DistancesTo(int sink) const {
  std::vector<int> distances(leaving_.size(), kUnreachable);
  distances[sink] = 0;
  std::vector<int> queue = {sink};
  for (size_t i = 0; i < queue.size(); ++i) {
    for (const int edge : leaving_[queue[i]]) {
      const int from = edges_[edge].to;
      if (edges_[edge ^ 1].room <= 0 || distances[from] != kUnreachable) continue;
      distances[from] = distances[queue[i]] + 1;
      queue.push_back(from);
    }
  }
  return distances;
}

void FlowNetwork::FillShortestPaths(int source, int sink, const std::vector<int>& distances) {
  std::vector<size_t> tried(leaving_.size());
  std::vector<int> path;
  while (tried[source] < leaving_[source].size()) {
    const int node = path.empty() ? source : edges_[path.back()].to;
    if (node == sink) {
      double flow = std::numeric_limits<double>::infinity();
      for (const int edge : path) flow = std::min(flow, edges_[edge].room);
      for (const int edge : path) {
        edges_[edge].room -= flow;
        edges_[edge ^ 1].room += flow;
      }
      path.clear();
    } else if (tried[node] == leaving_[node].size()) {
      ++tried[edges_[path.back() ^ 1].to];
      path.pop_back();
    } else if (const int edge = leaving_[node][tried[node]];
               edges_[edge].room > 0 && distances[edges_[edge].to] == distances[node] - 1) {
      path.push_back(edge);
    } else {
      ++tried[node];
    }
  }
}

}  // namespace subjit
