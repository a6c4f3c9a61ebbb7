// Attention and its relatives.
//
// Query heads that share a key head get an axis of their own, so keys and values are never
// repeated: scores are [batch, key heads, query heads per key head, queries, keys].

#include <cstdint>
#include <iterator>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/builder/loop.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/op_context.h"

namespace subjit::ops {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

// [batch, sequence, heads * size] -> [batch, heads, sequence, size]. Rank 4 is that already.
Value SplitHeads(OpContext& op, Value x, const char* name, const char* heads_attribute) {
  if (!CheckRank(x, name, 3, 4) || x.rank() == 4) return x;
  return MoveAxis(SplitAxis(x, name, 2, PositiveInt(op, heads_attribute)), 2, 1);
}

// Gives [batch, heads, sequence, size] the rank of the first input.
Value JoinHeads(OpContext& op, Value y) {
  if (op.Input(0).rank() == 4) return y;
  return Reshape(MoveAxis(y, 1, 2), {y.dim(0), y.dim(2), y.dim(1) * y.dim(3)});
}

// Puts the input at `position`, if there is one, before `x` in the sequence.
Value AfterPast(OpContext& op, int position, const char* name, Value x) {
  if (!op.HasInput(position)) return x;
  const Value past = op.Input(position);
  CheckDims(past, name, {x.dim(0), x.dim(1), past.dim(2), x.dim(3)});
  return Concat({past, x}, 2);
}

// attn_mask, shaped to broadcast against `scores`.
Value ReadMask(OpContext& op, Value scores) {
  Value mask = op.Input(3);
  const bool is_bool = mask.dtype() == DType::kBool;
  if (!is_bool) mask = Cast(mask, scores.dtype());
  // Keys past the end of a short mask are masked. In opset 23, a mask of one key broadcasts.
  const Dim missing = scores.dim(4) - mask.dim(-1);
  if (missing > 0 && mask.rank() > 0 && (op.opset() >= 24 || mask.dim(-1) != 1)) {
    mask = PadAxis(mask, mask.rank() - 1, 0, missing, is_bool ? 0 : kMasked);
  }
  CheckBroadcasts(mask, "attn_mask",
                  {scores.dim(0), scores.dim(1) * scores.dim(2), scores.dim(3), scores.dim(4)});
  const bool per_head = mask.dim(-3) != 1;
  return Reshape(mask, {mask.dim(-4), per_head ? scores.dim(1) : 1, per_head ? scores.dim(2) : 1,
                        mask.dim(-2), mask.dim(-1)});
}

// How far from its own position a query sees, or nothing if there is no limit.
std::optional<int64_t> WindowSize(OpContext& op, const char* name) {
  const int64_t size = op.Int(name, -1);
  if (size < -1) op.Invalid("attribute ", name, " is ", size, "; expected -1 or more");
  return size < 0 ? std::nullopt : std::optional(size);
}

// A masked score is minus infinity, whatever it was.
Value ApplyMasks(OpContext& op, Value scores) {
  ir::Builder& builder = op.builder();
  const Value key = builder.Iota(scores.dim(4));
  if (op.HasInput(3)) {
    const Value mask = ReadMask(op, scores);
    scores = mask.dtype() == DType::kBool ? Select(mask, scores, kMasked)
                                          : Select(Equal(mask, kMasked), kMasked, scores + mask);
  }

  // Each query's position among the keys: after the past ones, or among the last valid ones.
  Value query = builder.Positions(scores.dim(3), 0, 2);
  if (op.HasInput(4)) query = query + op.Input(4).dim(2);
  if (op.HasInput(6) && CheckDims(op.Input(6), "nonpad_kv_seqlen", {scores.dim(0)})) {
    const Value valid_keys = Reshape(op.Input(6), {scores.dim(0), 1, 1, 1, 1});
    scores = Select(key < valid_keys, scores, kMasked);
    if (!op.HasInput(4)) query = query + (valid_keys - scores.dim(3));
  }
  if (op.Flag("is_causal")) scores = Select(key <= query, scores, kMasked);
  if (const std::optional<int64_t> left = WindowSize(op, "left_window_size")) {
    scores = Select(query - key <= *left, scores, kMasked);
  }
  if (const std::optional<int64_t> right = WindowSize(op, "right_window_size")) {
    scores = Select(key - query <= *right, scores, kMasked);
  }
  return scores;
}

// The softmax over keys, with zeros for a query whose every key is masked.
Value AttentionWeights(OpContext& op, Value scores) {
  const Value weights = Softmax(scores, {4});
  if (!op.HasInput(3) && !op.HasInput(6) && !WindowSize(op, "left_window_size")) return weights;
  return Select(Equal(Reduce(Fn::kMax, scores, {4}, kKeepDims), kMasked), 0, weights);
}

// 1 / sqrt(size)
Value DefaultScale(Value x, Dim size) {
  return Cast(1 / Sqrt(x.builder().Integer(size, DType::kFloat64)), x.dtype());
}

Value BuildAttention(OpContext& op) {
  CheckRank(op.Input(1), "K", op.Input(0).rank());
  CheckRank(op.Input(2), "V", op.Input(0).rank());
  CheckDType(op.Input(1), "K", DTypeSet(op.Input(0).dtype()));
  CheckDType(op.Input(2), "V", kFloats);
  const Value q = SplitHeads(op, op.WideInput(0), "Q", "q_num_heads");
  Value k = SplitHeads(op, op.Input(1), "K", "kv_num_heads");
  Value v = SplitHeads(op, op.Input(2), "V", "kv_num_heads");
  if (op.HasInput(4) != op.HasInput(5)) return op.Invalid("past_key and past_value come together");
  CheckDims(k, "K, split into heads,", {q.dim(0), k.dim(1), k.dim(2), q.dim(3)});
  k = AfterPast(op, 4, "past_key", k);
  v = AfterPast(op, 5, "past_value", v);
  CheckDims(v, "V, split into heads,", {k.dim(0), k.dim(1), k.dim(2), v.dim(3)});
  op.SetOutput(1, k);
  op.SetOutput(2, v);

  const Value queries = SplitAxis(q, "Q, split into heads,", 1, k.dim(1));
  const Value keys = Transpose(k, {0, 1, 3, 2});
  const Value scale = op.Has("scale") ? op.builder().Scalar(q.dtype(), op.Float("scale"))
                                      : DefaultScale(q, q.dim(3));
  // 16-bit operands stay so for matrix units, and scaling first keeps their product in range.
  const Value scaled = IsNarrowFloat(k.dtype()) ? Widen(Dot(op.Narrow(queries * scale), keys, 2))
                                                : Dot(queries, keys, 2) * scale;
  const double cap = op.Float("softcap", 0);
  const Value capped = cap > 0 ? Tanh(scaled / cap) * cap : scaled;
  const Value masked = ApplyMasks(op, capped);
  // A request for less precision than that of the scores is met with more.
  const bool in_double = op.DTypeAttribute("softmax_precision", q.dtype()) == DType::kFloat64;
  const Value weights =
      Cast(AttentionWeights(op, in_double ? Cast(masked, DType::kFloat64) : masked), q.dtype());

  const Value stages[] = {scaled, capped, masked, weights};
  const int64_t stage = op.Int("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) {
    return op.Invalid("attribute qk_matmul_output_mode is ", stage, "; expected 0 to 3");
  }
  op.SetOutput(3, op.Narrow(Reshape(stages[stage], {q.dim(0), q.dim(1), q.dim(2), k.dim(2)})));

  const Value y = Dot(op.Narrow(weights), op.Narrow(v), 2);
  return JoinHeads(op, Reshape(y, {q.dim(0), q.dim(1), q.dim(2), v.dim(3)}));
}

// cos_cache or sin_cache, as [batch, 1, sequence, pairs] or what broadcasts to it.
Value RotationTable(OpContext& op, int position, const char* name, Value x, Dim pairs) {
  Value table = op.WideInput(position);
  if (op.HasInput(3)) {
    CheckRank(table, name, 2);
    CheckRank(op.Input(3), "position_ids", 2);
    CheckBroadcasts(op.Input(3), "position_ids", {x.dim(0), x.dim(2)});
    table = Take(table, 0, op.Input(3));
  }
  CheckDims(table, name, {table.dim(0) == 1 ? 1 : x.dim(0), x.dim(2), pairs});
  return Unsqueeze(table, 1);
}

Value BuildRotaryEmbedding(OpContext& op) {
  const Value x = SplitHeads(op, op.WideInput(0), "X", "num_heads");
  const int64_t requested = op.Int("rotary_embedding_dim", 0);
  const Dim width = requested == 0 ? x.dim(3) : requested;
  if (width < 0 || width > x.dim(3) || width.value() % 2 != 0) {
    return op.Invalid("cannot rotate ", width.value(), " of a head's ", x.dim(3).value(),
                      " elements; rotary_embedding_dim must be even and at most the head size");
  }
  const Dim pairs = FloorDiv(width, 2);
  const Value cos = RotationTable(op, 1, "cos_cache", x, pairs);
  const Value sin = RotationTable(op, 2, "sin_cache", x, pairs);

  // With the two members of a pair on an axis of their own, each element's partner is a reversal.
  const bool interleaved = op.Flag("interleaved");
  const int member = interleaved ? 4 : 3;
  const Value paired = SplitAxis(Slice(x, 3, 0, width), "X", 3, interleaved ? pairs : 2);
  const Value sign = Cast(op.builder().Positions(2, member, 5) * 2 - 1, x.dtype());
  const Value rotated =
      paired * Unsqueeze(cos, member) + Reverse(paired, member) * (sign * Unsqueeze(sin, member));
  const Value y = Concat({Reshape(rotated, {x.dim(0), x.dim(1), x.dim(2), width}),
                          Slice(x, 3, width, x.dim(3) - width)},
                         3);
  return op.Narrow(JoinHeads(op, y));
}

// [batch, steps, heads * size] -> [steps, batch, heads, size]
Value StepsFirst(OpContext& op, int position, const char* name, Dim heads) {
  const Value x = op.Input(position);
  const Value wide =
      WideInputOrZeros(op, position, name, {op.Input(0).dim(0), op.Input(0).dim(1), x.dim(2)});
  return MoveAxis(SplitAxis(wide, name, 2, heads), 1, 0);
}

Value BuildLinearAttention(OpContext& op) {
  const std::string_view rule =
      op.Choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const bool gated = rule.starts_with("gated");
  const bool corrects = rule.ends_with("delta");
  if (gated != op.HasInput(4) || corrects != op.HasInput(5)) {
    return op.Invalid("update_rule ", std::string(rule), gated ? " needs" : " takes no",
                      " decay and", corrects ? " needs" : " takes no", " beta");
  }
  const int64_t heads = PositiveInt(op, "kv_num_heads");
  const Value q = StepsFirst(op, 0, "query", PositiveInt(op, "q_num_heads"));
  const Value k = StepsFirst(op, 1, "key", heads);
  const Value v = StepsFirst(op, 2, "value", heads);
  const Value queries = SplitAxis(q, "query, split into heads,", 2, heads);
  const Dim steps = q.dim(0);
  const Dim batch = q.dim(1);
  CheckDims(op.Input(1), "key", {batch, steps, heads * q.dim(3)});

  std::vector<Value> sequences = {queries, k, v};
  if (gated) {
    sequences.push_back(Exp(StepsFirst(op, 4, "decay", heads)));
    CheckBroadcasts(sequences.back(), "decay, split into heads,", k.dims());
  }
  if (corrects) {
    sequences.push_back(StepsFirst(op, 5, "beta", op.Input(5).dim(2) == 1 ? 1 : heads));
    CheckBroadcasts(sequences.back(), "beta, split into heads,", {steps, batch, heads, 1});
  }
  const Dims state_dims = {batch, heads, k.dim(3), v.dim(3)};
  const Value past =
      op.HasInput(3) ? op.Input(3) : op.builder().Full(op.Input(0).dtype(), state_dims, 0);
  if (!CheckDims(past, "past_state", state_dims)) return q;

  const auto step = [&](Values states, Values rows) -> LoopValues {
    const Value key = Unsqueeze(rows[1], 3);
    Value value = rows[2];
    Value state = gated ? states[0] * Unsqueeze(rows[3], 3) : states[0];
    if (corrects) value = rows.back() * (value - Sum(state * key, {2}));
    state = state + key * Unsqueeze(value, 2);
    return {{state}, {Dot(rows[0], state, 2)}};
  };
  const LoopValues ran = Loop({Cast(past, q.dtype())}, sequences, step);
  op.SetOutput(1, Cast(ran.states[0], past.dtype()));

  const Value y = ran.outputs[0];
  const double scale = op.Float("scale", 0);
  const Value scaled = scale != 0 ? y * scale : y * DefaultScale(q, q.dim(3));
  return op.Narrow(Reshape(MoveAxis(scaled, 0, 1), {batch, steps, q.dim(2) * v.dim(3)}));
}

constexpr OpInfo kOps[] = {
    {"Attention", {23, 23}, {3, 6}, kFloats, BuildAttention, {.max_outputs = 4}},
    {"Attention", Since(24), {3, 7}, kFloats, BuildAttention, {.max_outputs = 4}},
    {"LinearAttention",
     Since(27),
     {3, 6},
     kFloats,
     BuildLinearAttention,
     {.max_outputs = 2, .has_loop = true}},
    {"RotaryEmbedding", Since(23), {3, 4}, kFloats, BuildRotaryEmbedding},
};

}  // namespace

std::span<const OpInfo> AttentionOps() { return kOps; }

}  // namespace subjit::ops
