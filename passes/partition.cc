#include "passes/partition.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <variant>

#include "compiler/lower/op_table.h"
#include "compiler/ops/native/custom_ops.h"
#include "compiler/ops/native/mark_ops.h"
#include "compiler/ops/onnx/scan.h"
#include "graph/limits.h"
#include "passes/containers.h"
#include "passes/op_names.h"
#include "passes/outline.h"
#include "passes/stages.h"
#include "support/status.h"

namespace subjit {
namespace {

constexpr char kControlFlow[] = "it is control flow";
constexpr char kDataDependent[] = "the shape of its output depends on its data";
constexpr char kMayBeContainer[] = "its input may be a sequence or an optional value";
constexpr char kContainer[] = "it works on a sequence or an optional value";

constexpr std::pair<std::string_view, const char*> kNeverCompiled[] = {
    {"If", kControlFlow},
    {"Loop", kControlFlow},
    {"SequenceMap", kControlFlow},
    {"ConcatFromSequence", kContainer},
    {"Optional", kContainer},
    {"SequenceAt", kContainer},
    {"SequenceConstruct", kContainer},
    {"SequenceEmpty", kContainer},
    {"SequenceErase", kContainer},
    {"SequenceInsert", kContainer},
    {"SequenceLength", kContainer},
    {"SplitToSequence", kContainer},
    {"Compress", kDataDependent},
    {"NonZero", kDataDependent},
    {"NonMaxSuppression", kDataDependent},
    {"Unique", kDataDependent},
    {"Bernoulli", kRandomReason},
    {"Multinomial", kRandomReason},
    {"RandomNormal", kRandomReason},
    {"RandomNormalLike", kRandomReason},
    {"RandomUniform", kRandomReason},
    {"RandomUniformLike", kRandomReason},
};

bool MayBeTraining(const Graph& graph, const GraphNode& dropout) {
  if (dropout.inputs.size() < 3 || dropout.inputs[2] == kNoValue) return false;
  const std::optional<Tensor>& mode = graph.values[dropout.inputs[2]].data;
  return !mode || mode->size() != 1 || mode->GetInt(0) != 0;
}

// Null if it could be, given a row in the op table.
const char* WhyNeverCompiled(const Graph& graph, const GraphNode& node) {
  if (ops::IsMark(node, ops::kWholeExtent)) return "it asks the other ranks";
  if (!node.domain.empty()) return nullptr;
  if (node.op_type == "Dropout" && MayBeTraining(graph, node)) return kRandomReason;
  for (const auto& [op_type, reason] : kNeverCompiled) {
    if (op_type == node.op_type) return reason;
  }
  return nullptr;
}

bool MustBeCompiled(const GraphNode& node) {
  return ops::IsMark(node, ops::kWhole) || ops::IsMark(node, ops::kPart);
}

bool IsControlFlow(const GraphNode& node) {
  return node.domain.empty() && (node.op_type == "If" || node.op_type == "Loop" ||
                                 node.op_type == "Scan" || node.op_type == "SequenceMap");
}

// A Scan counts with its body.
int64_t CountNodes(const Graph& graph, std::span<const int> positions) {
  int64_t count = std::ssize(positions);
  for (const int position : positions) {
    const std::optional<ops::ScanParts> scan = ops::PartsOfScan(graph.nodes[position]);
    if (scan) count += std::ssize(scan->body->nodes);
  }
  return count;
}

void DropDeadNodes(Graph& graph) {
  std::vector<bool> is_live(graph.values.size());
  for (const ValueId id : graph.outputs) is_live[id] = true;
  const auto is_dead = [&](const GraphNode& node) {
    return std::ranges::none_of(node.outputs,
                                [&](ValueId id) { return id != kNoValue && is_live[id]; });
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (is_dead(*node)) continue;
    for (const ValueId id : node->inputs) {
      if (id != kNoValue) is_live[id] = true;
    }
  }
  std::erase_if(graph.nodes, is_dead);
}

// The nodes of one stage, by position.
struct Stage {
  std::vector<int> compiled;
  std::vector<int> host;
  std::vector<ValueId> exits;  // What the compiled nodes make for others.
};

// The graph's outputs come first, so a graph that is one launch has that launch's outputs.
void FindExits(const Graph& graph, std::span<Stage> stages) {
  std::vector<Stage*> home(graph.values.size());
  for (Stage& stage : stages) {
    for (const int position : stage.compiled) {
      for (const ValueId id : graph.nodes[position].outputs) {
        if (id != kNoValue) home[id] = &stage;
      }
    }
  }
  const auto read = [&](std::span<const ValueId> ids, const Stage* reader) {
    for (const ValueId id : ids) {
      if (id == kNoValue || home[id] == nullptr || home[id] == reader) continue;
      std::exchange(home[id], nullptr)->exits.push_back(id);
    }
  };
  read(graph.outputs, nullptr);
  for (const Stage& stage : stages) {
    for (const int position : stage.compiled) read(graph.nodes[position].inputs, &stage);
    for (const int position : stage.host) read(graph.nodes[position].inputs, nullptr);
  }
}

class Partitioner {
 public:
  Partitioner(const PartitionOptions& options, bool has_containers)
      : options_(options), has_containers_(has_containers) {}

  absl::StatusOr<Graph> Run(const Graph& original, bool is_outermost) {
    node_count_ += std::ssize(original.nodes);
    SUBJIT_RETURN_IF_ERROR(CheckNodeCount(node_count_));
    Graph graph = original;
    for (int position = 0; is_outermost && position < std::ssize(graph.nodes); ++position) {
      AskPredicate(original, position, graph.nodes[position]);
    }
    DropDeadNodes(graph);
    if (has_containers_) {
      for (int position = 0;
           const bool may_take : NodesThatMayTakeContainers(graph, is_outermost)) {
        if (may_take) graph.nodes[position].attributes[kReasonAttribute] = kMayBeContainer;
        ++position;
      }
    }

    std::vector<const ops::OpInfo*> rows;
    for (GraphNode& node : graph.nodes) {
      if (IsLaunch(node)) SUBJIT_RETURN_IF_ERROR(AdoptLaunchNode(graph, node));
      const absl::StatusOr<const ops::OpInfo*> row = Place(graph, node);
      if (!row.ok()) return Annotate(row.status(), DescribeNode(graph, node));
      rows.push_back(*row);
    }
    std::vector<Stage> stages = GroupByStage(graph, rows);
    FindExits(graph, stages);

    // A body's inputs are checked by no one, and a loop may change their shapes.
    std::vector<bool> is_checked(graph.values.size());
    for (const ValueId id : graph.inputs) is_checked[id] = is_outermost;

    std::vector<GraphNode> nodes;
    for (const Stage& stage : stages) {
      if (!stage.compiled.empty()) {
        nodes.push_back(Outline(graph, stage.compiled, stage.exits, is_checked));
        nodes.back().name = absl::StrCat("launch_", launches_++);
      }
      for (const int position : stage.host) {
        GraphNode& node = nodes.emplace_back(std::move(graph.nodes[position]));
        if (const absl::Status status = PartitionBodies(node); !status.ok()) {
          return Annotate(status, DescribeNode(graph, node));
        }
      }
    }
    graph.nodes = std::move(nodes);
    return graph;
  }

 private:
  // Why the node is not to be compiled, whatever the op table says. Empty if nothing is against it.
  std::string Objection(const Graph& graph, const GraphNode& node) const {
    const auto is_in = [&](const std::vector<std::string>& list) {
      return std::ranges::find(list, node.op_type) != list.end();
    };
    if (const char* reason = WhyNeverCompiled(graph, node)) return reason;
    if (MustBeCompiled(node)) return "";
    if (is_in(options_.deny_ops)) return "its op is denied by deny_ops";
    if (!options_.allow_ops.empty() && !is_in(options_.allow_ops)) {
      return "its op is not among allow_ops";
    }
    if (std::string reason = HostReason(node); !reason.empty()) return reason;
    const std::optional<ops::ScanParts> scan = ops::PartsOfScan(node);
    for (size_t i = 0; scan && i < scan->body->nodes.size(); ++i) {
      const GraphNode& inner = scan->body->nodes[i];
      if (Objection(*scan->body, inner).empty()) continue;
      return absl::StrCat("its body has ", DescribeNode(*scan->body, inner),
                          ", which stays on the host");
    }
    return "";
  }

  void AskPredicate(const Graph& original, int position, GraphNode& node) const {
    if (options_.predicate && Objection(original, node).empty() && ops::FindOp(node).ok() &&
        !options_.predicate(original, position)) {
      node.attributes[kReasonAttribute] = "the host's predicate declined it";
    }
  }

  // The node's row of the op table, or null if it stays in the graph, with the reason for that.
  absl::StatusOr<const ops::OpInfo*> Place(const Graph& graph, GraphNode& node) {
    if (IsLaunch(node)) return nullptr;
    AttachSource(node);
    std::string reason = Objection(graph, node);
    if (reason.empty()) {
      absl::StatusOr<const ops::OpInfo*> row = ops::FindOp(node);
      if (!absl::IsUnimplemented(row.status())) return row;
      reason = std::string(row.status().message());
    }
    node.attributes[kReasonAttribute] = std::move(reason);
    return nullptr;
  }

  absl::Status PartitionBodies(GraphNode& node) {
    if (!IsControlFlow(node)) return absl::OkStatus();
    for (auto& [name, attribute] : node.attributes) {
      auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute);
      if (body == nullptr) continue;
      absl::StatusOr<Graph> partitioned = Run(**body, /*is_outermost=*/false);
      if (!partitioned.ok()) return Annotate(partitioned.status(), "its " + name);
      *body = std::make_shared<const Graph>(*std::move(partitioned));
    }
    return absl::OkStatus();
  }

  std::vector<Stage> GroupByStage(Graph& graph, std::span<const ops::OpInfo* const> rows) const {
    std::vector<Stage> stages;
    for (int position = 0; const size_t stage : AssignStages(graph, rows)) {
      if (stage >= stages.size()) stages.resize(stage + 1);
      (rows[position] != nullptr ? stages[stage].compiled : stages[stage].host).push_back(position);
      ++position;
    }
    for (Stage& stage : stages) {
      const int64_t size = CountNodes(graph, stage.compiled);
      const auto must = [&](int position) { return MustBeCompiled(graph.nodes[position]); };
      if (size >= options_.min_cluster_size || std::ranges::any_of(stage.compiled, must)) continue;
      for (const int position : stage.compiled) {
        graph.nodes[position].attributes[kReasonAttribute] =
            absl::StrCat("its cluster's size, ", size, ", is below min_cluster_size, ",
                         options_.min_cluster_size);
      }
      stage.host.insert(stage.host.begin(), stage.compiled.begin(), stage.compiled.end());
      stage.compiled.clear();
    }
    return stages;
  }

  const PartitionOptions& options_;
  const bool has_containers_;
  int launches_ = 0;
  int64_t node_count_ = 0;
};

}  // namespace

absl::StatusOr<Graph> Partition(const Graph& graph, const PartitionOptions& options) {
  std::vector<std::string_view> host_ops;
  for (const auto& [op_type, reason] : kNeverCompiled) host_ops.push_back(op_type);
  SUBJIT_RETURN_IF_ERROR(CheckOpNames("deny_ops", options.deny_ops, host_ops, graph));
  SUBJIT_RETURN_IF_ERROR(CheckOpNames("allow_ops", options.allow_ops, host_ops, graph));
  return Partitioner(options, HasContainers(graph)).Run(graph, /*is_outermost=*/true);
}

}  // namespace subjit
