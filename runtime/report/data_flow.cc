#include "runtime/report/data_flow.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <span>
#include <utility>

#include "runtime/report/fused_nodes.h"

namespace subjit::report {
namespace {

constexpr int kNone = -1;

class Tracer {
 public:
  explicit Tracer(const Explanation& explanation) : explanation_(explanation) {
    for (const ExplainedNode& node : explanation.nodes)
      node.steps.empty() ? AddWhole(node) : AddSteps(node);
  }

  std::vector<Task> tasks() && { return std::move(tasks_); }

 private:
  int last() const { return static_cast<int>(tasks_.size()) - 1; }

  void Read(const std::string& name, Task& task) {
    if (const auto makers = makers_.find(name); makers != makers_.end()) {
      task.producers.insert(makers->second.begin(), makers->second.end());
    } else if (explanation_.inputs.contains(name)) {
      task.reads.insert(name);
    }
  }

  void Write(const std::string& name, const std::set<int>& makers) {
    if (name.empty()) return;
    makers_[name] = makers;
    if (!makers.empty() && explanation_.outputs.contains(name))
      tasks_[*makers.rbegin()].writes.insert(name);
  }

  void AddWhole(const ExplainedNode& node) {
    Task& task = tasks_.emplace_back(Task{&node});
    for (const std::string& name : node.inputs) Read(name, task);
    for (const std::string& name : node.outputs) Write(name, {last()});
  }

  void AddSteps(const ExplainedNode& launch) {
    const Graph& body = *launch.body;
    node_of_value_.assign(body.values.size(), kNone);
    task_of_node_.assign(body.nodes.size(), kNone);
    for (int i = 0; i < std::ssize(body.nodes); ++i) {
      for (const ValueId id : body.nodes[i].outputs) {
        if (id != kNoValue) node_of_value_[id] = i;
      }
    }
    for (const ExplainedStep& step : launch.steps) AddStep(launch, step);
    for (const ValueId id : body.outputs) {
      Task reader;
      Follow(body, {id}, {}, reader);
      Write(body.values[id].name, reader.producers);
    }
  }

  // Equal layers share what they compute from sizes alone, which is named after the first of them.
  // So a node is left out if an earlier kernel had it, and this one has a later node of its op.
  std::vector<int> OwnNodes(const Graph& body, const ExplainedStep& step) const {
    std::vector<int> own;
    std::set<std::string> later_ops;
    for (const int source : std::views::reverse(step.sources)) {
      if (later_ops.insert(body.nodes[source].op_type).second || task_of_node_[source] == kNone)
        own.push_back(source);
    }
    return own;
  }

  void AddStep(const ExplainedNode& launch, const ExplainedStep& step) {
    const Graph& body = *launch.body;
    Task& task = tasks_.emplace_back(Task{&launch, &step});
    const std::vector<int> own = OwnNodes(body, step);
    std::vector<ValueId> operands;
    for (const int source : own) {
      const GraphNode& node = body.nodes[source];
      operands.insert(operands.end(), node.inputs.begin(), node.inputs.end());
      // A node that takes several kernels is the last of all but the last of them.
      const int earlier = task_of_node_[source];
      if (earlier != kNone && tasks_[earlier].step->sources.back() == source)
        task.producers.insert(earlier);
    }
    Follow(body, std::move(operands), own, task);

    // A view is part of every kernel that reads through it, and none of them stores it.
    const auto moves = [&](int source) { return OnlyMoves(body.nodes[source]); };
    const bool is_copy = std::ranges::all_of(own, moves);
    for (const int source : own) {
      if (is_copy || !moves(source)) task_of_node_[source] = last();
    }
  }

  // Goes back from `values`, through the nodes that no kernel computes.
  void Follow(const Graph& body, std::vector<ValueId> values, std::span<const int> own,
              Task& task) {
    std::set<ValueId> seen = {kNoValue};
    while (!values.empty()) {
      const ValueId id = values.back();
      values.pop_back();
      if (!seen.insert(id).second) continue;
      const int maker = node_of_value_[id];
      if (maker == kNone) {
        Read(body.values[id].name, task);
        continue;
      }
      const GraphNode& node = body.nodes[maker];
      if (std::ranges::count(own, maker) > 0 || node.op_type == "Shape" || node.op_type == "Size")
        continue;
      if (task_of_node_[maker] != kNone) {
        task.producers.insert(task_of_node_[maker]);
      } else {
        values.insert(values.end(), node.inputs.begin(), node.inputs.end());
      }
    }
  }

  const Explanation& explanation_;
  std::vector<Task> tasks_;
  std::map<std::string, std::set<int>> makers_;  // The tasks behind each value between nodes.

  // Of the launch at hand.
  std::vector<int> node_of_value_;
  std::vector<int> task_of_node_;  // The latest that has computed it.
};

}  // namespace

std::vector<Task> TraceDataFlow(const Explanation& explanation) {
  return Tracer(explanation).tasks();
}

}  // namespace subjit::report
