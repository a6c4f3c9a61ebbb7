// RNN, GRU and LSTM. The input is projected for all steps in one Dot, and the steps are a loop.
//
// The operands of products keep the op's dtype, so that 16-bit ones can go to matrix units. Sums,
// gates and what a cell remembers have at least 32 bits.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "compiler/builder/loop.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/op_context.h"

namespace subjit::ops {
namespace {

struct Activation {
  const char* name;
  Value (*apply)(Value x, double alpha, double beta);
  int parameters = 0;  // How many of alpha and beta it takes.
  double alpha = 1;
  double beta = 0;

  bool operator==(const Activation&) const = default;
};

constexpr Activation kActivations[] = {
    {"Relu", [](Value x, double, double) { return Max(x, 0); }},
    {"Tanh", [](Value x, double, double) { return Tanh(x); }},
    {"Sigmoid", [](Value x, double, double) { return Sigmoid(x); }},
    {"Softsign", [](Value x, double, double) { return x / (1 + Abs(x)); }},
    {"Softplus", [](Value x, double, double) { return Max(x, 0) + Log1p(Exp(-Abs(x))); }},
    {"LeakyRelu", [](Value x, double a, double) { return Select(x < 0, a * x, x); }, 1, 0.01},
    {"ThresholdedRelu", [](Value x, double a, double) { return Select(x < a, 0, x); }, 1},
    {"Elu", [](Value x, double a, double) { return Select(x < 0, a * Expm1(x), x); }, 1},
    {"Affine", [](Value x, double a, double b) { return a * x + b; }, 2},
    {"ScaledTanh", [](Value x, double a, double b) { return a * Tanh(b * x); }, 2, 1, 1},
    {"HardSigmoid", [](Value x, double a, double b) { return Clamp(a * x + b, 0, 1); }, 2, 0.2,
     0.5},
};

// The functions of all directions, in order. Each takes the next alpha and beta only if it has one.
std::vector<Activation> ReadActivations(OpContext& op, std::span<const char* const> defaults,
                                        int directions) {
  std::vector<std::string> names = op.Strings("activations");
  const size_t count = defaults.size() * directions;
  for (size_t i = 0; !op.Has("activations") && i < count; ++i) {
    names.emplace_back(defaults[i % defaults.size()]);
  }
  // RNN's schema defaults to two names even for one direction, and exporters copy that.
  if (names.size() != count && names.size() != 2 * defaults.size()) {
    op.Invalid("attribute activations has ", names.size(), " names; expected ", count);
  }
  const std::vector<float> alphas = op.Floats("activation_alpha");
  const std::vector<float> betas = op.Floats("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<Activation> activations;
  for (const std::string& name : names) {
    const Activation* known = std::ranges::find_if(kActivations, [&](const Activation& row) {
      return absl::EqualsIgnoreCase(row.name, name);
    });
    if (known == std::end(kActivations)) {
      op.Invalid("attribute activations names the unknown function \"", name, "\"");
      break;
    }
    Activation& activation = activations.emplace_back(*known);
    if (activation.parameters >= 1 && alpha != alphas.end()) activation.alpha = *alpha++;
    if (activation.parameters >= 2 && beta != betas.end()) activation.beta = *beta++;
  }
  return activations;
}

// A Dot whose result keeps the digits of its sums.
Value WideDot(Value a, Value b, int batch_rank) {
  const Value narrow = Dot(a, b, batch_rank);
  const DType wide = ComputeType(a.dtype());
  return a.builder().Add(ir::Dot{batch_rank, 1, wide}, {a, b}, {wide, narrow.dims()});
}

// The directions of a layer that one loop runs. Tensors start with an axis for them, and have their
// gates side by side along the last axis.
struct Cell {
  Dim width;
  Value recurrence;       // [directions, width, gates * width]
  Value recurrence_bias;  // [directions, 1, gates * width]
  std::optional<Value> peepholes;
  std::span<const Activation> activations;
  std::optional<double> clip;

  Value Gates(Value x, int first, int count = 1) const {
    return Slice(x, 2, first * width, count * width);
  }

  Value Narrow(Value x) const { return Cast(x, recurrence.dtype()); }

  // What `h` contributes to some of the gates.
  Value Recur(Value h, int first, int count) const {
    return WideDot(h, Gates(recurrence, first, count), 1) + Gates(recurrence_bias, first, count);
  }

  Value Apply(int function, Value x) const {
    const Activation& activation = activations[function];
    return activation.apply(x, activation.alpha, activation.beta);
  }

  Value Activate(int function, Value x) const {
    return Apply(function, clip ? Clamp(x, -*clip, *clip) : x);
  }
};

// The hidden state in the op's dtype, and then a wide one: an LSTM's cell state, or the hidden
// state again for a GRU of 16 bits. Each is [directions, batch, width].
using State = std::vector<Value>;

State RnnStep(OpContext& /*op*/, const Cell& cell, Value x, Values state) {
  return {cell.Narrow(cell.Activate(0, x + cell.Recur(state[0], 0, 1)))};
}

// The gates are update, reset and hidden.
State GruStep(OpContext& op, const Cell& cell, Value x, Values state) {
  const Value h = state.back();
  const bool linear_first = op.Flag("linear_before_reset");
  const Value recurrent = cell.Recur(state[0], 0, linear_first ? 3 : 2);
  const Value update = cell.Activate(0, cell.Gates(x, 0) + cell.Gates(recurrent, 0));
  const Value reset = cell.Activate(0, cell.Gates(x, 1) + cell.Gates(recurrent, 1));
  const Value kept =
      linear_first ? reset * cell.Gates(recurrent, 2) : cell.Recur(cell.Narrow(reset * h), 2, 1);
  State next(state.size(), (1 - update) * cell.Activate(1, cell.Gates(x, 2) + kept) + update * h);
  next[0] = cell.Narrow(next[0]);
  return next;
}

// The gates are input, output, forget and cell.
State LstmStep(OpContext& op, const Cell& cell, Value x, Values state) {
  const Value sums = x + cell.Recur(state[0], 0, 4);
  const auto gate = [&](int position, Value c) {
    const Value sum = cell.Gates(sums, position);
    return cell.Activate(0, cell.peepholes ? sum + cell.Gates(*cell.peepholes, position) * c : sum);
  };
  const Value input = gate(0, state[1]);
  const Value forget = op.Flag("input_forget") ? 1 - input : gate(2, state[1]);
  const Value c = forget * state[1] + input * cell.Activate(1, cell.Gates(sums, 3));
  return {cell.Narrow(gate(1, c) * cell.Apply(2, c)), c};
}

struct Kind {
  int gates;
  int states;                 // Among the op's inputs and outputs.
  bool keeps_hidden = false;  // Whether a step passes a share of its hidden state on unchanged.
  std::span<const char* const> activations;
  State (*step)(OpContext& op, const Cell& cell, Value x, Values state);
};

// A node's inputs. Time is the first axis of `x`, and the direction that of the others.
struct Layer {
  Value x;
  Value w;
  Value r;
  Value biases;
  std::optional<Value> peepholes;
  std::optional<Value> lengths;  // [batch, 1]
  State initial;
  std::vector<Activation> activations;
  std::optional<double> clip;
  int first_reversed = 0;  // This direction and any after it run from the last step to the first.

  // Turns a sequence around if `direction` runs backward.
  Value Ordered(Value sequence, int direction) const {
    return direction >= first_reversed ? Reverse(sequence, 0) : sequence;
  }
};

// Runs `count` directions from `first` on in one loop. Gives their last states, and for each of
// them every hidden state as [steps, 1, batch, width]. Past its length, a sequence keeps its state.
LoopValues RunDirections(OpContext& op, const Kind& kind, const Layer& layer, int first,
                         int count) {
  const auto own = [&](Value all) { return Slice(all, 0, first, count); };
  const Dim sums = layer.r.dim(1);
  Cell cell = {.width = layer.r.dim(2),
               .recurrence = Transpose(own(layer.r), {0, 2, 1}),
               .recurrence_bias = Unsqueeze(Slice(own(layer.biases), 1, sums, sums), 1),
               .activations = std::span(layer.activations).subspan(first * kind.activations.size()),
               .clip = layer.clip};
  if (layer.peepholes) cell.peepholes = Unsqueeze(own(*layer.peepholes), 1);
  State initial;
  for (const Value part : layer.initial) initial.push_back(own(part));

  std::vector<Value> sequences;
  std::vector<Value> running;
  for (int d = first; d < first + count; ++d) {
    const Value w = Transpose(Squeeze(Slice(layer.w, 0, d, 1), 0), {1, 0});
    const Value bias = Slice(Slice(layer.biases, 0, d, 1), 1, 0, sums);
    sequences.push_back(Unsqueeze(WideDot(layer.Ordered(layer.x, d), w, 0) + bias, 1));
    if (!layer.lengths) continue;
    running.push_back(layer.Ordered(op.builder().Positions(layer.x.dim(0), 0, 4), d) <
                      *layer.lengths);
  }
  if (layer.lengths) sequences.push_back(Concat(running, 1));

  const LoopValues ran = Loop(initial, sequences, [&](Values state, Values rows) -> LoopValues {
    State next = kind.step(op, cell, Concat(rows.first(count), 0), state);
    for (size_t part = 0; layer.lengths && part < next.size(); ++part) {
      next[part] = Select(rows.back(), next[part], state[part]);
    }
    return {next, {next[0]}};
  });
  LoopValues results = {ran.states};
  for (int i = 0; i < count; ++i) {
    results.outputs.push_back(layer.Ordered(Slice(ran.outputs[0], 1, i, 1), first + i));
  }
  return results;
}

// sequence_lens as [batch, 1]. Looking each up among the possible lengths fails the run on others.
std::optional<Value> ReadLengths(OpContext& op, Dim steps, Dim batch) {
  if (!op.HasInput(4)) return std::nullopt;
  CheckDims(op.Input(4), "sequence_lens", {batch});
  return Unsqueeze(Take(op.builder().Iota(steps + 1), 0, op.Input(4)), 1);
}

// `swapped` is 1 if the batch comes before time and before the direction, and else 0.
Layer ReadLayer(OpContext& op, const Kind& kind, int swapped) {
  const std::string_view direction =
      op.Choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = direction == "bidirectional" ? 2 : 1;
  const Value x = MoveAxis(op.Input(0), swapped, 0);
  const Dim width = op.Has("hidden_size") ? PositiveInt(op, "hidden_size") : op.Input(2).dim(2);
  const Dim sums = kind.gates * width;
  Layer layer = {.x = x,
                 .w = op.Narrow(WideInputOrZeros(op, 1, "W", {directions, sums, x.dim(2)})),
                 .r = op.Narrow(WideInputOrZeros(op, 2, "R", {directions, sums, width})),
                 .biases = WideInputOrZeros(op, 3, "B", {directions, 2 * sums}),
                 .lengths = ReadLengths(op, x.dim(0), x.dim(1)),
                 .activations = ReadActivations(op, kind.activations, directions),
                 .first_reversed = direction == "reverse" ? 0 : 1};
  if (op.HasInput(7)) layer.peepholes = WideInputOrZeros(op, 7, "P", {directions, 3 * width});
  if (op.Has("clip")) layer.clip = op.Float("clip");
  if (layer.clip.value_or(1) <= 0) op.Invalid("attribute clip must be positive");

  Dims state_dims = {x.dim(1), width};
  state_dims.insert(state_dims.begin() + swapped, directions);
  for (int part = 0; part < kind.states; ++part) {
    const char* const name = part == 0 ? "initial_h" : "initial_c";
    layer.initial.push_back(MoveAxis(WideInputOrZeros(op, 5 + part, name, state_dims), swapped, 0));
  }
  if (kind.keeps_hidden && IsNarrowFloat(x.dtype())) layer.initial.push_back(layer.initial[0]);
  layer.initial[0] = op.Narrow(layer.initial[0]);
  return layer;
}

Value BuildLayer(OpContext& op, const Kind& kind) {
  const int swapped = op.Flag("layout") ? 1 : 0;
  if (!CheckRank(op.Input(0), "X", 3)) return op.Input(0);
  const Layer layer = ReadLayer(op, kind, swapped);
  if (!op.ok()) return layer.x;

  // Two directions with the same functions share their steps, which halves the number of those.
  const int directions = static_cast<int>(layer.r.dim(0).value());
  const std::span<const Activation> functions = layer.activations;
  const size_t each = kind.activations.size();
  const bool are_alike =
      directions == 2 && std::ranges::equal(functions.first(each), functions.last(each));
  const int together = are_alike ? 2 : 1;

  std::vector<Value> outputs;
  std::vector<std::vector<Value>> finals(kind.states);
  for (int first = 0; first < directions; first += together) {
    const LoopValues ran = RunDirections(op, kind, layer, first, together);
    outputs.insert(outputs.end(), ran.outputs.begin(), ran.outputs.end());
    for (int part = 0; part < kind.states; ++part) finals[part].push_back(ran.states[part]);
  }
  for (int part = 0; part < kind.states; ++part) {
    Value last = op.Narrow(Concat(finals[part], 0));
    if (layer.lengths) last = Select(*layer.lengths > 0, last, 0);
    op.SetOutput(1 + part, MoveAxis(last, 0, swapped));
  }
  Value y = Concat(outputs, 1);
  if (layer.lengths) y = Select(op.builder().Positions(y.dim(0), 0, 4) < *layer.lengths, y, 0);
  return swapped == 1 ? MoveAxis(y, 2, 0) : y;
}

Value BuildRnn(OpContext& op) {
  constexpr const char* kDefaults[] = {"Tanh"};
  return BuildLayer(op, {.gates = 1, .states = 1, .activations = kDefaults, .step = RnnStep});
}

Value BuildGru(OpContext& op) {
  constexpr const char* kDefaults[] = {"Sigmoid", "Tanh"};
  return BuildLayer(
      op,
      {.gates = 3, .states = 1, .keeps_hidden = true, .activations = kDefaults, .step = GruStep});
}

Value BuildLstm(OpContext& op) {
  constexpr const char* kDefaults[] = {"Sigmoid", "Tanh", "Tanh"};
  return BuildLayer(op, {.gates = 4, .states = 2, .activations = kDefaults, .step = LstmStep});
}

constexpr OpInfo kOps[] = {
    {"GRU", Since(3), {3, 6}, kFloats, BuildGru, {.max_outputs = 2, .has_loop = true}},
    {"LSTM", Since(1), {3, 8}, kFloats, BuildLstm, {.max_outputs = 3, .has_loop = true}},
    {"RNN", Since(1), {3, 6}, kFloats, BuildRnn, {.max_outputs = 2, .has_loop = true}},
};

}  // namespace

std::span<const OpInfo> RecurrentOps() { return kOps; }

}  // namespace subjit::ops
