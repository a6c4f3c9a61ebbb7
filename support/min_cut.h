// Minimum cuts, by Dinic's algorithm.
#ifndef SUBJIT_SUPPORT_MIN_CUT_H_
#define SUBJIT_SUPPORT_MIN_CUT_H_

#include <vector>

namespace subjit {

class FlowNetwork {
 public:
  explicit FlowNetwork(int nodes) : leaving_(nodes) {}

  // A capacity may be infinite, if no path from the source to the sink has only such edges.
  void Add(int from, int to, double capacity);

  // Per node. Of the cuts that cost least, it is the one with the fewest nodes on that side.
  std::vector<bool> SinkSideOfMinimumCut(int source, int sink) &&;

 private:
  struct Edge {
    int to = 0;
    double room = 0;
  };

  std::vector<int> DistancesTo(int sink) const;
  void FillShortestPaths(int source, int sink, const std::vector<int>& distances);

  std::vector<Edge> edges_;  // Edge i ^ 1 is the reverse of edge i.
  std::vector<std::vector<int>> leaving_;
};

}  // namespace subjit

#endif  // SUBJIT_SUPPORT_MIN_CUT_H_
