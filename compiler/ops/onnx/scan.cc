// Scan, as a counted loop.

#include "compiler/ops/onnx/scan.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "compiler/builder/loop.h"
#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/op_context.h"
#include "graph/attributes.h"
#include "graph/captures.h"

namespace subjit::ops {
namespace {

constexpr int kFirstUnbatchedOpset = 9;

// One integer for each of `count` tensors. They are zeros if the attribute is missing.
std::vector<int64_t> OneForEach(OpContext& op, const char* name, int count) {
  std::vector<int64_t> values = op.Ints(name);
  if (op.Has(name) && std::ssize(values) != count) {
    op.Invalid("attribute ", name, " must have ", count, " elements");
  }
  values.resize(count);
  return values;
}

void CheckStates(OpContext& op, Values before, Values after) {
  for (size_t i = 0; i < before.size(); ++i) {
    if (before[i].dtype() == after[i].dtype() && before[i].dims() == after[i].dims()) continue;
    op.Invalid("state ", i, " is ", Describe(before[i]), " before a step and ", Describe(after[i]),
               " after it; give it one type, or name Scan in deny_ops to run it step by step");
  }
}

Value BuildScan(OpContext& op) {
  const ScanParts parts = *PartsOfScan(op.node());
  const std::vector<int64_t> input_axes = OneForEach(op, "scan_input_axes", parts.sequences);
  const std::vector<int64_t> output_axes = OneForEach(op, "scan_output_axes", parts.stacked);
  const std::vector<int64_t> reads_backward =
      OneForEach(op, "scan_input_directions", parts.sequences);
  const std::vector<int64_t> writes_backward =
      OneForEach(op, "scan_output_directions", parts.stacked);

  std::vector<Value> inputs(op.input_count());
  for (int i = 0; i < op.input_count(); ++i) inputs[i] = op.Input(i);
  std::vector<Value> sequences;
  for (int k = 0; k < parts.sequences; ++k) {
    const Value x = inputs[parts.states + k];
    const Value rows = MoveAxis(x, op.Axis(input_axes[k], x.rank()), 0);
    sequences.push_back(reads_backward[k] != 0 ? Reverse(rows, 0) : rows);
  }

  const auto step = [&](Values states, Values rows) -> LoopValues {
    std::vector<Value> own = inputs;
    std::ranges::copy(rows, std::ranges::copy(states, own.begin()).out);
    const std::vector<Value> outputs = op.Inline(*parts.body, own);
    CheckStates(op, states, outputs);
    const auto middle = outputs.begin() + parts.states;
    return {{outputs.begin(), middle}, {middle, outputs.end()}};
  };
  auto [results, stacked] = Loop(Values(inputs).first(parts.states), sequences, step);
  for (int k = 0; k < parts.stacked; ++k) {
    const Value y = writes_backward[k] != 0 ? Reverse(stacked[k], 0) : stacked[k];
    results.push_back(MoveAxis(y, 0, op.Axis(output_axes[k], y.rank())));
  }
  for (int i = 1; i < op.output_count(); ++i) op.SetOutput(i, results[i]);
  return results[0];
}

constexpr OpInfo kOps[] = {
    {"Scan",
     Since(kFirstUnbatchedOpset),
     {1, kAnyNumber},
     kAll,
     BuildScan,
     {.max_outputs = kAnyNumber, .has_loop = true}},
};

}  // namespace

std::optional<ScanParts> PartsOfScan(const GraphNode& node) {
  if (node.op_type != "Scan" || !node.domain.empty() || node.opset < kFirstUnbatchedOpset) {
    return std::nullopt;
  }
  const auto* body = FindAttribute<std::shared_ptr<const Graph>>(node, "body");
  const auto* sequences = FindAttribute<int64_t>(node, "num_scan_inputs");
  const int64_t own_inputs = std::ssize(node.inputs) - CaptureCount(node);
  if (body == nullptr || sequences == nullptr || *sequences < 1 || *sequences > own_inputs) {
    return std::nullopt;
  }
  const int64_t states = own_inputs - *sequences;
  const int64_t outputs = std::ssize((*body)->outputs);
  if ((*body)->inputs.size() != node.inputs.size() ||
      outputs < std::max<int64_t>(states, std::ssize(node.outputs))) {
    return std::nullopt;
  }
  return ScanParts{body->get(), static_cast<int>(states), static_cast<int>(*sequences),
                   static_cast<int>(outputs - states)};
}

std::span<const OpInfo> ScanOps() { return kOps; }

}  // namespace subjit::ops
