// ONNX's Attention and its relatives.

#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/builder/loop.h"
#include "compiler/ops/attention.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/op_context.h"

namespace subjit::ops {
namespace {

// An input as [batch, heads, sequence, size]. Rank 4 is that already.
Value HeadsOf(OpContext& op, int position, const char* name, const char* heads_attribute) {
  const Value x = op.Input(position);
  if (!CheckRank(x, name, 3, 4) || x.rank() == 4) return x;
  return SplitHeads(x, name, PositiveInt(op, heads_attribute));
}

// Gives [batch, heads, sequence, size] the rank of the first input.
Value LikeFirstInput(OpContext& op, Value y) { return op.Input(0).rank() == 4 ? y : JoinHeads(y); }

// Puts the input at `position`, if there is one, before `x` in the sequence.
Value AfterPast(OpContext& op, int position, const char* name, Value x) {
  if (!op.HasInput(position) || !CheckPast(op.Input(position), name, x)) return x;
  return Concat({op.Input(position), x}, 2);
}

Value ReadMask(OpContext& op, Value q, Dim keys) {
  Value mask = op.Input(3);
  const bool is_bool = mask.dtype() == DType::kBool;
  if (!is_bool) mask = Cast(mask, ComputeType(q.dtype()));
  // Keys past the end of a short mask are masked. In opset 23, a mask of one key broadcasts.
  const Dim missing = keys - mask.dim(-1);
  if (missing > 0 && mask.rank() > 0 && (op.opset() >= 24 || mask.dim(-1) != 1)) {
    mask = PadAxis(mask, mask.rank() - 1, 0, missing, is_bool ? 0 : kMasked);
  }
  CheckBroadcasts(mask, "attn_mask", {q.dim(0), q.dim(1), q.dim(2), keys});
  return mask;
}

// How far from its own position a query sees, or nothing if there is no limit.
std::optional<int64_t> WindowSize(OpContext& op, const char* name) {
  const int64_t size = op.Int(name, -1);
  if (size < -1) op.Invalid("attribute ", name, " is ", size, "; expected -1 or more");
  return size < 0 ? std::nullopt : std::optional(size);
}

AttentionOptions ReadOptions(OpContext& op, Value q, Dim keys) {
  AttentionOptions options = {
      .softcap = op.Float("softcap", 0),
      .before = WindowSize(op, "left_window_size"),
      .after = WindowSize(op, "right_window_size"),
      // A request for less precision than that of the scores is met with more.
      .softmax_in_double = op.DTypeAttribute("softmax_precision", q.dtype()) == DType::kFloat64};
  if (op.Has("scale")) options.scale = op.Float("scale");
  if (op.Flag("is_causal")) options.after = 0;
  if (op.HasInput(3)) options.mask = ReadMask(op, q, keys);

  // The queries come after the past keys, or stand at the last valid ones.
  Value positions = op.builder().Positions(q.dim(2), 1, 2);
  if (op.HasInput(4)) positions = positions + op.Input(4).dim(2);
  if (op.HasInput(6) && CheckDims(op.Input(6), "nonpad_kv_seqlen", {q.dim(0)})) {
    options.lengths = op.Input(6);
    if (!op.HasInput(4)) positions = positions + (Unsqueeze(op.Input(6), 1) - q.dim(2));
  }
  options.positions = positions;
  return options;
}

Value BuildAttention(OpContext& op) {
  CheckRank(op.Input(1), "K", op.Input(0).rank());
  CheckRank(op.Input(2), "V", op.Input(0).rank());
  CheckDType(op.Input(1), "K", DTypeSet(op.Input(0).dtype()));
  CheckDType(op.Input(2), "V", kFloats);
  const Value q = HeadsOf(op, 0, "Q", "q_num_heads");
  Value k = HeadsOf(op, 1, "K", "kv_num_heads");
  Value v = HeadsOf(op, 2, "V", "kv_num_heads");
  if (op.HasInput(4) != op.HasInput(5)) return op.Invalid("past_key and past_value come together");
  CheckDims(k, "K, split into heads,", {q.dim(0), k.dim(1), k.dim(2), q.dim(3)});
  k = AfterPast(op, 4, "past_key", k);
  v = AfterPast(op, 5, "past_value", v);
  CheckDims(v, "V, split into heads,", {k.dim(0), k.dim(1), k.dim(2), v.dim(3)});
  op.SetOutput(1, k);
  op.SetOutput(2, v);

  const Attended attended = Attend(q, k, v, ReadOptions(op, q, k.dim(2)));
  const Value stages[] = {attended.scaled, attended.capped, attended.masked, attended.weights};
  const int64_t stage = op.Int("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) {
    return op.Invalid("attribute qk_matmul_output_mode is ", stage, "; expected 0 to 3");
  }
  op.SetOutput(3, op.Narrow(JoinGroups(stages[stage])));
  return LikeFirstInput(op, attended.output);
}

// cos_cache or sin_cache, as [batch or 1, sequence, pairs].
Value RotationTable(OpContext& op, int position, const char* name, Value x, Dim pairs) {
  Value table = op.WideInput(position);
  if (op.HasInput(3)) {
    CheckRank(table, name, 2);
    CheckRank(op.Input(3), "position_ids", 2);
    CheckBroadcasts(op.Input(3), "position_ids", {x.dim(0), x.dim(2)});
    table = Take(table, 0, op.Input(3));
  }
  CheckDims(table, name, {table.dim(0) == 1 ? 1 : x.dim(0), x.dim(2), pairs});
  return table;
}

Value BuildRotaryEmbedding(OpContext& op) {
  const Value x = HeadsOf(op, 0, "X", "num_heads");
  const Dim pairs = RotatedPairs(x, op.Int("rotary_embedding_dim", 0));
  const Value cos = RotationTable(op, 1, "cos_cache", x, pairs);
  const Value sin = RotationTable(op, 2, "sin_cache", x, pairs);
  return LikeFirstInput(op, Rotate(x, cos, sin, op.Flag("interleaved")));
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
