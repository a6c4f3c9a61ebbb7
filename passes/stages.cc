#include "passes/stages.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

namespace subjit {
namespace {

constexpr int kFirstLaunch = 1;
constexpr int kNever = std::numeric_limits<int>::max();

// Shapes are computed at compile time only from tensors this small. A larger one is data: it would
// have to be hashed, and whatever reads it would be interpreted.
constexpr int64_t kMaxFoldedConstant = 1024;
constexpr int64_t kMaxFoldedInput = 8;

// Whether an input is declared as a few integers, like a length or a shape.
bool LooksLikeSizes(const GraphValue& input) {
  if (!input.dtype || !IsInteger(*input.dtype) || !input.shape) return false;
  return input.shape->empty() || (input.shape->size() == 1 &&
                                  input.shape->front().size.value_or(kNever) <= kMaxFoldedInput);
}

class Stager {
 public:
  Stager(const Graph& graph, std::span<const ops::OpInfo* const> rows)
      : graph_(graph), rows_(rows), values_(graph.values.size()), stages_(graph.nodes.size()) {
    for (const GraphNode& node : graph.nodes) traits_.push_back(ops::TraitsOf(node));
  }

  std::vector<int> Run() && {
    DescribeSources();
    for (size_t node = 0; node < stages_.size(); ++node) PlaceEarly(node);
    for (size_t node = stages_.size(); node-- > 0;) SinkIfFree(node);
    return std::move(stages_);
  }

 private:
  // The first three are stages: the earliest whose launch can do each thing with the value.
  struct Facts {
    int read = kFirstLaunch;   // Read it as data.
    int known = kFirstLaunch;  // Take a shape from it.
    int folded = kNever;       // Compute shapes from it at compile time.
    int made = 0;              // The stage of the node that makes it.
    int deadline = kNever;     // The last stage that could make it.
    bool is_constant = false;  // It depends on constants alone.
    bool is_in_memory = true;  // No launch computes it, though one may rearrange it.
    bool is_shape_operand = false;
  };

  void DescribeSources() {
    for (size_t node = 0; node < stages_.size(); ++node) {
      const std::vector<ValueId>& inputs = graph_.nodes[node].inputs;
      for (size_t i = 0; rows_[node] != nullptr && i < inputs.size(); ++i) {
        if (inputs[i] == kNoValue || !traits_[node].known.contains(i)) continue;
        values_[inputs[i]].is_shape_operand = true;
      }
    }
    for (size_t id = 0; id < values_.size(); ++id) {
      const GraphValue& value = graph_.values[id];
      values_[id].is_constant = value.data || value.is_constant_argument;
      if (value.data && value.data->size() <= kMaxFoldedConstant) values_[id].folded = kFirstLaunch;
    }
    for (const ValueId id : graph_.inputs) {
      if (values_[id].is_shape_operand || LooksLikeSizes(graph_.values[id])) {
        values_[id].folded = kFirstLaunch;
      }
    }
  }

  // The earliest stage of `node` that its input `i` allows.
  int EarliestFor(size_t node, size_t i) const {
    const Facts& input = values_[graph_.nodes[node].inputs[i]];
    if (rows_[node] == nullptr) return input.made;
    return traits_[node].known.contains(i) ? input.known : input.read;
  }

  void PlaceEarly(size_t position) {
    const GraphNode& node = graph_.nodes[position];
    const bool is_compiled = rows_[position] != nullptr;
    int stage = is_compiled ? kFirstLaunch : 0;
    const bool may_fold =
        is_compiled && !traits_[position].is_custom && !traits_[position].has_loop;
    int folded = may_fold ? kFirstLaunch : kNever;
    bool is_constant = is_compiled;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoValue) continue;
      const Facts& input = values_[node.inputs[i]];
      stage = std::max(stage, EarliestFor(position, i));
      is_constant &= input.is_constant;
      if (is_compiled && !traits_[position].shape_only.contains(i)) {
        folded = std::max(folded, input.folded);
      }
    }
    stages_[position] = stage;

    // What cannot be folded must leave its launch to become part of the next one's signature.
    const bool folds = folded <= stage;
    const bool is_in_memory =
        !is_compiled || (traits_[position].is_view && values_[node.inputs[0]].is_in_memory);
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      Facts& output = values_[id];
      output.made = stage;
      output.read = is_compiled ? stage : stage + 1;
      output.known = folds ? stage : stage + 1;
      output.folded = folds || output.is_shape_operand ? output.known : kNever;
      output.is_constant = is_constant;
      output.is_in_memory = is_in_memory;
    }
  }

  // A transposed weight belongs in the launch that reads it, which can then prepare it just once if
  // it is constant, and otherwise read it in place.
  void SinkIfFree(size_t position) {
    const GraphNode& node = graph_.nodes[position];
    int deadline = kNever;
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      const Facts& output = values_[id];
      const bool is_free =
          output.is_constant || (output.is_in_memory && rows_[position] != nullptr);
      deadline = std::min(deadline, is_free ? output.deadline : output.made);
    }
    if (deadline != kNever) stages_[position] = deadline;

    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoValue) continue;
      Facts& input = values_[node.inputs[i]];
      const int gap = EarliestFor(position, i) - input.made;
      input.deadline = std::min(input.deadline, stages_[position] - gap);
    }
  }

  const Graph& graph_;
  const std::span<const ops::OpInfo* const> rows_;
  std::vector<Facts> values_;
  std::vector<int> stages_;
  std::vector<ops::OpTraits> traits_;
};

}  // namespace

std::vector<int> AssignStages(const Graph& graph, std::span<const ops::OpInfo* const> rows) {
  return Stager(graph, rows).Run();
}

}  // namespace subjit
