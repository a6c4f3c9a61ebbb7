#include "runtime/report/fused_nodes.h"

#include <algorithm>
#include <set>
#include <string_view>

namespace subjit::report {
namespace {

// Parts of op types' names.
constexpr std::string_view kProducts[] = {"Attention", "Conv",   "Einsum", "Gemm", "GRU",
                                          "LSTM",      "MatMul", "MoE",    "RNN"};
constexpr std::string_view kReductions[] = {"ArgM", "Cum",  "DFT",    "Loss",    "LRN",
                                            "Norm", "Pool", "Reduce", "Softmax", "TopK"};
constexpr std::string_view kLookups[] = {"Gather", "GridSample", "Resize", "Roi", "Scatter"};

constexpr std::string_view kMoves[] = {"BitCast", "Cast",     "CastLike", "Concat",    "Expand",
                                       "Flatten", "Identity", "Pad",      "Reshape",   "Slice",
                                       "Split",   "Squeeze",  "Tile",     "Transpose", "Unsqueeze"};

// The lowest leads.
int RankOf(const GraphNode& node) {
  const auto is_in_name = [&](std::string_view part) {
    return node.op_type.find(part) != std::string::npos;
  };
  if (std::ranges::any_of(kProducts, is_in_name)) return 0;
  if (node.op_type == "BatchNormalization") return 2;  // It reduces only in training.
  if (std::ranges::any_of(kReductions, is_in_name)) return 1;
  if (std::ranges::any_of(kLookups, is_in_name)) return 2;
  return OnlyMoves(node) ? 4 : 3;
}

std::string WithoutNumbers(std::string name) {
  for (size_t last = name.find_last_not_of("0123456789");
       last > 0 && last < name.size() - 1 && name[last] == '_';
       last = name.find_last_not_of("0123456789")) {
    name.resize(last);
  }
  return name;
}

}  // namespace

std::string NameOf(const Graph& graph, const GraphNode& node) {
  const bool by_output = node.name.empty() && !node.outputs.empty() && node.outputs[0] != kNoValue;
  return by_output ? graph.values[node.outputs[0]].name : node.name;
}

bool OnlyMoves(const GraphNode& node) { return std::ranges::count(kMoves, node.op_type) > 0; }

FusedNodes DescribeFused(const Graph& body, std::span<const int> sources, bool ops_by_name) {
  std::vector<int> ranked(sources.begin(), sources.end());
  std::ranges::stable_sort(ranked, {}, [&](int source) { return RankOf(body.nodes[source]); });
  // A product's kernel also lists an earlier one whose result it reads through a view.
  const auto is_product = [&](int source) { return RankOf(body.nodes[source]) == 0; };
  std::reverse(ranked.begin(), std::ranges::find_if_not(ranked, is_product));
  FusedNodes fused;
  std::set<std::string> ops;
  std::set<std::string> names;
  for (const int source : ranked) {
    const std::string name = NameOf(body, body.nodes[source]);
    const std::string op = ops_by_name ? WithoutNumbers(name) : body.nodes[source].op_type;
    if (names.insert(name).second) fused.names.push_back(name);
    if (ops.insert(op).second) fused.ops.push_back(op);
  }
  if (fused.ops.empty()) fused.ops.emplace_back("(copy)");
  return fused;
}

}  // namespace subjit::report
