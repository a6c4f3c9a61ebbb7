// The float ops of com.microsoft that ONNX Runtime's optimizers fuse ONNX's ops into.

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ops/checks.h"
#include "compiler/ops/onnx/delegate.h"
#include "compiler/ops/onnx/microsoft.h"
#include "compiler/ops/onnx/op_families.h"
#include "graph/attributes.h"

namespace subjit::ops {
namespace {

// Adds the input at `position`, if there is one, along the last axis of `x`, which is wide.
Value WithBias(OpContext& op, int position, Value x) {
  return op.HasInput(position) ? x + WideInputOrZeros(op, position, "bias", {x.dim(-1)}) : x;
}

Value TanhGelu(OpContext& op, Value x) {
  return op.Narrow(Delegate(op, "Gelu", {x}, {{"approximate", "tanh"}}));
}

Value BuildBiasGelu(OpContext& op) {
  return op.Narrow(Delegate(op, "Gelu", {WithBias(op, 1, op.WideInput(0))}));
}

Value BuildFastGelu(OpContext& op) { return TanhGelu(op, WithBias(op, 1, op.WideInput(0))); }

Value BuildGemmFastGelu(OpContext& op) {
  return TanhGelu(op, WithBias(op, 2, Widen(MatMul(op.Input(0), op.Input(1)))));
}

Value BuildQuickGelu(OpContext& op) {
  return Delegate(op, "Swish", {op.Input(0)}, {{"alpha", op.Float("alpha", 1.702)}});
}

Value BuildBiasSplitGelu(OpContext& op) {
  if (!CheckRank(op.Input(0), "X", 3)) return op.Input(0);
  const Value halves = SplitAxis(WithBias(op, 1, op.WideInput(0)), "X", 2, 2);
  const auto half = [&](int which) { return Squeeze(Slice(halves, 2, which, 1), 2); };
  return op.Narrow(half(0) * Delegate(op, "Gelu", {half(1)}));
}

Value BuildBiasAdd(OpContext& op) {
  const Value x = op.WideInput(0);
  return op.Narrow(WithBias(op, 1, x) + WideInputOrZeros(op, 2, "skip", x.dims()));
}

Attributes Epsilon(OpContext& op) { return {{"epsilon", op.Float("epsilon", 1e-12)}}; }

Value Gamma(OpContext& op, int position, Value x) {
  CheckDims(op.Input(position), "gamma", {x.dim(-1)});
  return op.Input(position);
}

// The sum is an output too, and is normalized as that is rounded.
Value AddSkip(OpContext& op, int bias_position) {
  const Value x = op.WideInput(0);
  const Value skip = Widen(InputLikeFirst(op, 1, "skip"));
  CheckBroadcasts(skip, "skip", x.dims());
  const Value sum = WithBias(op, bias_position, x + skip);
  op.SetOutput(3, op.Narrow(sum));
  return op.HasOutput(3) ? op.Narrow(sum) : sum;
}

Value BuildSkipLayerNormalization(OpContext& op) {
  const Value x = AddSkip(op, 4);
  const std::vector<Value> outputs = DelegateForAll(
      op, "LayerNormalization", 3, {x, Gamma(op, 2, x), op.OptionalInput(3)}, Epsilon(op));
  op.SetOutput(1, outputs[1]);
  op.SetOutput(2, outputs[2]);
  return op.Narrow(outputs[0]);
}

Value BuildSkipSimplifiedLayerNormalization(OpContext& op) {
  const Value x = AddSkip(op, 3);
  const std::vector<Value> outputs =
      DelegateForAll(op, "SimplifiedLayerNormalization", 2, {x, Gamma(op, 2, x)}, Epsilon(op));
  op.SetOutput(1, op.builder().Full(outputs[1].dtype(), outputs[1].dims(), 0));
  op.SetOutput(2, outputs[1]);
  return op.Narrow(outputs[0]);
}

Value BuildEmbedLayerNormalization(OpContext& op) {
  const Value ids = op.Input(0);
  if (!CheckRank(ids, "input_ids", 2)) return ids;
  const Value words = op.Input(2);
  const auto look_up = [&](int position, const char* name, Value indices) {
    const Value table = op.Input(position);
    CheckDType(table, name, kFloats);
    CheckDims(table, name, {table.dim(0), words.dim(1)});
    CheckDType(indices, "an index", kIndexTypes);
    CheckBroadcasts(indices, "an index", ids.dims());
    return Widen(Take(table, 0, indices));
  };
  Value sum =
      look_up(2, "word_embedding", ids) +
      look_up(3, "position_embedding", op.OptionalInput(8).value_or(op.builder().Iota(ids.dim(1))));
  if (op.HasInput(1) != op.HasInput(4))
    return op.Invalid("segment_ids and segment_embedding come together");
  if (op.HasInput(1)) sum = sum + look_up(4, "segment_embedding", op.Input(1));
  op.SetOutput(2, Cast(sum, words.dtype()));

  // Each sequence's length.
  if (op.HasInput(7) && CheckDims(op.Input(7), "mask", ids.dims())) {
    op.SetOutput(1, Sum(Cast(Equal(op.Input(7), 1), DType::kInt32), {1}));
  } else {
    op.SetOutput(1, op.builder().Full(DType::kInt32, {ids.dim(0)}, 0));
  }
  return Cast(
      Delegate(op, "LayerNormalization", {sum, Gamma(op, 5, sum), op.Input(6)}, Epsilon(op)),
      words.dtype());
}

// A batch is transposed by moving the first axis to just before the last.
Value BuildFusedMatMul(OpContext& op) {
  const auto operand = [&](int position, const char* transposes, const char* transposes_batch) {
    Value x = op.Input(position);
    if (op.Flag(transposes_batch) && CheckRank(x, "an operand with transBatch", 3, ir::kMaxRank))
      x = MoveAxis(x, 0, x.rank() - 2);
    return op.Flag(transposes) && x.rank() > 1 ? MoveAxis(x, x.rank() - 1, x.rank() - 2) : x;
  };
  const Value a = operand(0, "transA", "transBatchA");
  const Value y = MatMul(a, operand(1, "transB", "transBatchB"));
  return op.Narrow(Widen(y) * op.Float("alpha", 1));
}

// ONNX's ops that an attribute `activation` may name, with their attributes in order.
struct Activation {
  std::string_view name;
  std::vector<std::string> parameters;
};

const Activation* FindActivation(std::string_view name) {
  static const auto* const kActivations =
      new std::vector<Activation>{{"Clip", {"min", "max"}},
                                  {"Elu", {"alpha"}},
                                  {"HardSigmoid", {"alpha", "beta"}},
                                  {"HardSwish"},
                                  {"LeakyRelu", {"alpha"}},
                                  {"Relu"},
                                  {"Selu", {"alpha", "gamma"}},
                                  {"Sigmoid"},
                                  {"Softplus"},
                                  {"Softsign"},
                                  {"Tanh"},
                                  {"ThresholdedRelu", {"alpha"}}};
  const auto found = std::ranges::find(*kActivations, name, &Activation::name);
  return found == kActivations->end() ? nullptr : &*found;
}

absl::Status CheckActivation(const GraphNode& node) {
  const auto* name = FindAttribute<std::string>(node, "activation");
  if (name == nullptr || name->empty() || FindActivation(*name) != nullptr) return absl::OkStatus();
  return Unimplemented(node.op_type, "'s activation \"", *name, "\" is not supported");
}

// FusedConv lists the parameters, and FusedGemm names them.
Value Activate(OpContext& op, Value x) {
  const Activation* const activation = FindActivation(op.String("activation", ""));
  if (activation == nullptr) return x;
  const std::vector<float> listed = op.Floats("activation_params");
  if (op.node().op_type == "FusedConv" && listed.size() < activation->parameters.size()) {
    return op.Invalid("attribute activation_params has ", listed.size(), " numbers; expected ",
                      activation->parameters.size());
  }
  Attributes attributes;
  for (size_t i = 0; i < activation->parameters.size(); ++i) {
    const std::string& name = activation->parameters[i];
    if (i < listed.size()) attributes[name] = listed[i];
    if (op.Has("activation_" + name)) attributes[name] = op.Float("activation_" + name);
  }
  if (activation->name != "Clip") return Delegate(op, activation->name, {x}, attributes);
  return listed.size() < 2 ? op.Invalid("Clip has no bounds") : Clamp(x, listed[0], listed[1]);
}

Value BuildFusedConv(OpContext& op) {
  Value y = DelegateAlike(op, "Conv", {op.Input(0), op.Input(1), op.OptionalInput(2)});
  if (op.HasInput(3) && CheckDims(op.Input(3), "Z", y.dims())) y = y + op.Input(3);
  return Activate(op, y);
}

Value BuildFusedGemm(OpContext& op) {
  return Activate(op, DelegateAlike(op, "Gemm", {op.Input(0), op.Input(1), op.OptionalInput(2)}));
}

constexpr Interval kFirst = {1, 1};
constexpr OpTraits kActivates = {.check_support = CheckActivation};

constexpr OpInfo kOps[] = {
    {"com.microsoft.BiasAdd", kFirst, {3, 3}, kFloats, BuildBiasAdd},
    {"com.microsoft.BiasGelu", kFirst, {2, 2}, kFloats, BuildBiasGelu},
    {"com.microsoft.BiasSplitGelu", kFirst, {2, 2}, kFloats, BuildBiasSplitGelu},
    {"com.microsoft.EmbedLayerNormalization",
     kFirst,
     {1, 9},
     kIndexTypes,
     BuildEmbedLayerNormalization,
     {.max_outputs = 3}},
    {"com.microsoft.FastGelu", kFirst, {1, 2}, kFloats, BuildFastGelu},
    {"com.microsoft.FusedConv", kFirst, {2, 4}, kFloats, BuildFusedConv, kActivates},
    {"com.microsoft.FusedGemm", kFirst, {2, 3}, kFloats, BuildFusedGemm, kActivates},
    {"com.microsoft.FusedMatMul", kFirst, {2, 2}, kFloats, BuildFusedMatMul},
    {"com.microsoft.Gelu", kFirst, {1, 1}, kFloats, BuildBiasGelu},
    {"com.microsoft.GemmFastGelu", kFirst, {2, 3}, kFloats, BuildGemmFastGelu},
    {"com.microsoft.QuickGelu", kFirst, {1, 1}, kFloats, BuildQuickGelu},
    {"com.microsoft.SkipLayerNormalization",
     kFirst,
     {3, 5},
     kFloats,
     BuildSkipLayerNormalization,
     {.max_outputs = 4}},
    {"com.microsoft.SkipSimplifiedLayerNormalization",
     kFirst,
     {3, 4},
     kFloats,
     BuildSkipSimplifiedLayerNormalization,
     {.max_outputs = 4}},
    {"com.microsoft.TransposeMatMul", kFirst, {2, 2}, kFloats, BuildFusedMatMul},
};

}  // namespace

std::span<const OpInfo> MicrosoftFusedOps() { return kOps; }

}  // namespace subjit::ops
