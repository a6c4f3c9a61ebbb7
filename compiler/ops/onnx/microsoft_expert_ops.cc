// com.microsoft's MoE: each token goes through the few experts that its router scores highest.

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "compiler/ops/checks.h"
#include "compiler/ops/onnx/delegate.h"
#include "compiler/ops/onnx/microsoft.h"
#include "compiler/ops/onnx/op_families.h"

namespace subjit::ops {
namespace {

// Each token reads the weights of its own experts, or all go through every expert as matrix
// products. Those are about this many times faster, once there are as many tokens.
constexpr int64_t kSpeedOfProducts = 4;

// Multiplies x[slots, tokens, inputs] by the weights at `position`, and adds the bias after them.
// A slot is an expert, unless `chosen` names one for each slot and token.
Value Project(OpContext& op, int position, const char* name, Value x, std::optional<Value> chosen) {
  const Value weights = InputLikeFirst(op, position, name);
  const Dim experts = op.Input(1).dim(1);
  if (!CheckDims(weights, name, {experts, weights.dim(1), x.dim(2)})) return x;
  const Value bias = WideInputOrZeros(op, position + 1, "a bias", {experts, weights.dim(1)});
  if (!chosen)
    return Widen(MatMul(op.Narrow(x), Transpose(weights, {0, 2, 1}))) + Unsqueeze(bias, 1);
  return Sum(Widen(Take(weights, 0, *chosen)) * Unsqueeze(x, 2), {3}) + Take(bias, 0, *chosen);
}

Value SwiGlu(OpContext& op, Value gate, Value linear) {
  const float limit = op.Float("swiglu_limit", std::numeric_limits<float>::infinity());
  gate = Min(gate, limit);
  return gate * Sigmoid(gate * op.Float("activation_alpha", 1)) *
         (Clamp(linear, -limit, limit) + op.Float("activation_beta", 0));
}

Value Hidden(OpContext& op, Value x, std::optional<Value> chosen) {
  const std::string_view type =
      op.Choice("activation_type", {"relu", "gelu", "silu", "swiglu", "identity"});
  const int64_t fusion = op.Int("swiglu_fusion", 0);
  Value y = Project(op, 2, "fc1_experts_weights", x, chosen);
  const auto third = [&] { return Project(op, 6, "fc3_experts_weights", x, chosen); };
  if (type == "swiglu") {
    if (fusion == 0) return SwiGlu(op, y, third());
    const Dim width = FloorDiv(y.dim(2), 2);
    if (fusion == 1) return SwiGlu(op, Slice(y, 2, 0, width, 2), Slice(y, 2, 1, width, 2));
    if (fusion == 2) return SwiGlu(op, Slice(y, 2, 0, width), Slice(y, 2, width, width));
    return op.Invalid("attribute swiglu_fusion is ", fusion, "; expected 0, 1 or 2");
  }
  if (type == "relu") y = Max(y, 0);
  if (type == "gelu") y = Delegate(op, "Gelu", {y}, {{"approximate", "tanh"}});
  if (type == "silu") y = y * Sigmoid(y);
  return op.HasInput(6) ? y * third() : y;
}

Value BuildMoE(OpContext& op) {
  const Value input = op.Input(0);
  if (!CheckRank(input, "input", 2, 3)) return input;
  const Dim tokens = Product(std::span(input.dims()).first(input.rank() - 1));
  const Dim experts = op.Input(1).dim(1);
  const Value logits = WideInputOrZeros(op, 1, "router_probs", {tokens, experts});
  const int64_t k = PositiveInt(op, "k", 1);
  if (experts < k)
    return op.Invalid("attribute k is ", k, ", but there are ", experts.example(), " experts");
  if (!op.ok()) return input;

  const Value best = Sort(logits, k, /*descending=*/true);
  Value shares = TakeAlong(Softmax(logits, {1}), 1, best);
  if (op.Flag("normalize_routing_weights")) shares = shares / Sum(shares, {1}, kKeepDims);
  const Value slots = Transpose(best, {1, 0});
  const bool is_few = tokens.typical() * k * kSpeedOfProducts <=
                      experts.typical() * (tokens.typical() + kSpeedOfProducts);
  const std::optional<Value> chosen = is_few ? std::optional(slots) : std::nullopt;
  const Value x = Reshape(Widen(input), {1, tokens, input.dim(-1)});
  Value y = Project(op, 4, "fc2_experts_weights", Hidden(op, x, chosen), chosen);
  if (!is_few) y = TakeAlong(y, 0, Broadcast(slots, {k, tokens, y.dim(2)}, {0, 1}));
  const Value sum = Sum(y * Unsqueeze(Transpose(shares, {1, 0}), 2), {0});
  CheckDims(sum, "the experts' output", {tokens, input.dim(-1)});
  return op.Narrow(Reshape(sum, input.dims()));
}

absl::Status CheckMoE(const GraphNode& node) {
  SUBJIT_RETURN_IF_ERROR(RefuseFlag(node, "use_sparse_mixer"));
  return RefuseFlag(node, "swiglu_limit_after_activation");
}

constexpr OpInfo kOps[] = {
    {"com.microsoft.MoE", {1, 1}, {3, 8}, kFloats, BuildMoE, {.check_support = CheckMoE}},
};

}  // namespace

std::span<const OpInfo> MicrosoftExpertOps() { return kOps; }

}  // namespace subjit::ops
