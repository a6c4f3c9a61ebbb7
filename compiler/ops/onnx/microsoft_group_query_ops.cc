// com.microsoft's GroupQueryAttention.
//
// Each sequence's keys lie at the start of its cache, and seqlens_k says where they end. The new
// ones are scattered there. total_sequence_length is a size, so one program serves all its values:
// it bounds the keys that are read, and the cache grows to it if it is shorter.

#include <cstdint>
#include <optional>
#include <string>

#include "compiler/ir/index_fault.h"
#include "compiler/ops/attention.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/onnx/microsoft.h"
#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/op_context.h"
#include "graph/attributes.h"

namespace subjit::ops {
namespace {

constexpr int kKey = 1;
constexpr int kPastKey = 3;
constexpr int kSeqlensK = 5;
constexpr int kTotalLength = 6;
constexpr int kCosCache = 7;
constexpr int kPositionIds = 9;
constexpr int kAttentionBias = 10;
constexpr int kHeadSink = 11;
constexpr int kKeyScale = 12;
constexpr int kQueryNorm = 14;
constexpr int kQuerySeqlens = 16;

Projections ReadProjections(OpContext& op) {
  const int64_t heads = PositiveInt(op, "num_heads");
  const int64_t kv_heads = PositiveInt(op, "kv_num_heads");
  if (heads % kv_heads != 0) {
    op.Invalid("num_heads is ", heads, ", which is no multiple of kv_num_heads, ", kv_heads);
  }
  if (!HasPair(op, kKey, "key and value")) {
    const Value all = SplitHeads(op.Input(0), "query, with no key,", heads + 2 * kv_heads);
    return {Slice(all, 1, 0, heads), Slice(all, 1, heads, kv_heads),
            Slice(all, 1, heads + kv_heads, kv_heads)};
  }
  const Value q = SplitHeads(op.Input(0), "query", heads);
  const Value key = InputLikeFirst(op, kKey, "key");
  const Value value = InputLikeFirst(op, kKey + 1, "value");
  CheckDims(key, "key", {q.dim(0), key.dim(1), q.dim(3) * kv_heads});
  CheckDims(value, "value", key.dims());
  return {q, SplitHeads(key, "key", kv_heads), SplitHeads(value, "value", kv_heads)};
}

// RMS normalization of each head.
Value Normalize(OpContext& op, Value x, int position, const char* name, const char* own_epsilon) {
  const double epsilon = op.Float(own_epsilon, op.Float("qk_norm_epsilon", 1e-6));
  const Value wide = Widen(x);
  return op.Narrow(wide * (1 / Sqrt(Mean(wide * wide, {3}, kKeepDims) + epsilon)) *
                   WideInputOrZeros(op, position, name, {x.dim(3)}));
}

// As int64[batch, 1].
Value PerSequence(OpContext& op, int position, const char* name, Dim batch) {
  if (!op.HasInput(position)) return op.Invalid(name, " is missing");
  const Value x = op.Input(position);
  CheckDType(x, name, kIndexTypes);
  if (x.size() != batch) CheckDims(x, name, {batch});
  return Reshape(Cast(x, DType::kInt64), {batch, 1});
}

// Where this run's tokens stand. The Values are [batch, 1], or else [batch or 1, queries].
struct Placement {
  Dim total;
  bool is_first_prompt = false;  // It starts at 0, and shorter sequences are padded.
  Value lengths;                 // With these tokens.
  Value positions;
  Value is_token;  // Rather than what query_seqlens calls padding.
  Value is_valid;  // Whether the lengths are possible.
};

// total_sequence_length, checked against the shapes.
Dim ReadTotal(OpContext& op, const Projections& x) {
  if (!op.HasInput(kTotalLength) || op.Input(kTotalLength).size() != 1) {
    op.Invalid("total_sequence_length must be one integer");
  }
  const Dim total = op.KnownDim(kTotalLength);
  const Dim added = x.k.dim(2);
  const Dim rows = op.HasInput(kPastKey) ? op.Input(kPastKey).dim(2) : 0;
  if (added != x.q.dim(2) && (added != 0 || !op.HasInput(kPastKey))) {
    op.Invalid("key has ", added.example(), " tokens and query has ", x.q.dim(2).example(),
               "; expected as many, or none if there is a past");
  }
  if (total < 1 || total < added ||
      (total > rows && !op.HasInput(kQuerySeqlens) && total != rows + added)) {
    op.Invalid("total_sequence_length is ", total.example(), ", with ", added.example(),
               " new keys and ", rows.example(),
               " rows in past_key; expected their sum, or a "
               "positive number from the first to the second");
  }
  return total;
}

Placement Place(OpContext& op, const Projections& x) {
  const Dim batch = x.q.dim(0);
  const Dim queries = x.q.dim(2);
  const Value steps = op.builder().Positions(queries, 1, 2);
  Placement at = {.total = ReadTotal(op, x),
                  .lengths = PerSequence(op, kSeqlensK, "seqlens_k", batch) + 1,
                  .positions = steps,
                  .is_token = op.builder().Scalar(DType::kBool, 1)};
  at.is_valid = (at.lengths >= 1) & (at.lengths <= at.total);
  if (op.HasInput(kQuerySeqlens)) {
    if (!op.HasInput(kPastKey) || x.k.dim(2) != queries || !op.Flag("causal", true)) {
      op.Invalid("query_seqlens needs past_key, a key for each query, and causal = 1");
      return at;
    }
    const Value tokens = PerSequence(op, kQuerySeqlens, "query_seqlens", batch);
    const Dim rows = op.Input(kPastKey).dim(2);
    const Value first = at.lengths - tokens;
    at.positions = first + steps;
    at.is_token = steps < tokens;
    at.is_valid = at.is_valid & (tokens >= 0) & (tokens <= queries) & (first >= 0) &
                  (first <= rows) & (first + queries <= Max(rows, at.total));
    return at;
  }
  at.is_first_prompt = at.total == queries;
  if (!at.is_first_prompt) {
    at.positions = at.lengths - queries + steps;
    at.is_valid = at.is_valid & (at.lengths >= queries);
  }
  return at;
}

Value RotaryPositions(OpContext& op, const Placement& at, Value q) {
  if (!op.HasInput(kPositionIds)) return Select(at.is_token, at.positions, 0);
  const Value ids = op.Input(kPositionIds);
  CheckDType(ids, "position_ids", kIndexTypes);
  CheckDims(ids, "position_ids", {q.dim(0), q.dim(2)});
  if (!at.is_first_prompt) return Select(at.is_token, ids, 0);
  return Cast(Slice(Slice(ids, 0, 0, 1), 1, 0, 1), DType::kInt64) + at.positions;
}

// A sequence whose lengths are impossible writes nothing, and fails the run.
Value Present(Value past, Value x, const Placement& at) {
  const Dim rows = past.dim(2);
  if (at.total > rows) {
    past = at.total == rows + x.dim(2) ? Concat({past, x}, 2)
                                       : PadAxis(past, 2, 0, at.total - rows, 0);
  }
  const Value impossible = past.builder().Integer(kImpossibleIndex);
  return x.dim(2).Is(0) ? past : WriteRows(past, x, Select(at.is_valid, at.positions, impossible));
}

AttentionOptions ReadOptions(OpContext& op, const Placement& at, Value q) {
  AttentionOptions options = {.scale = ReadScale(op),
                              .softcap = op.Float("softcap", 0),
                              .mask = ReadAttentionBias(op, kAttentionBias, q, at.total),
                              .lengths = Squeeze(at.lengths, 1),
                              .positions = at.positions};
  if (op.Flag("causal", true)) options.after = 0;
  if (const int64_t window = op.Int("local_window_size", -1); window >= 0) {
    if (!options.after) op.Invalid("local_window_size must be -1 if causal is 0");
    options.before = window - 1;
  }
  if (op.HasInput(kHeadSink) || op.Int("smooth_softmax", 0) == 1) {
    options.sink = WideInputOrZeros(op, kHeadSink, "head_sink", {q.dim(1)});
  }
  return options;
}

void SetScores(OpContext& op, const Attended& attended) {
  const int64_t stage = op.Int("qk_output", 0);
  if (stage != 1 && stage != 2) {
    op.Invalid("attribute qk_output is ", stage, "; with output_qk, expected 1 or 2");
  }
  const Value scores = stage == 1 ? Select(attended.visible, attended.biased, 0) : attended.weights;
  op.SetOutput(3, op.Narrow(JoinGroups(scores)));
}

Value BuildGroupQueryAttention(OpContext& op) {
  Projections x = ReadProjections(op);
  const Dim batch = x.q.dim(0);
  const bool has_past = HasPair(op, kPastKey, "past_key and past_value");
  if (has_past && CheckPast(op.Input(kPastKey), "past_key", x.k)) {
    CheckDims(InputLikeFirst(op, kPastKey + 1, "past_value"), "past_value",
              op.Input(kPastKey).dims());
  }
  Placement at = Place(op, x);
  if (!op.ok()) return x.q;

  if (HasPair(op, kQueryNorm, "q_norm_weight and k_norm_weight")) {
    x.q = Normalize(op, x.q, kQueryNorm, "q_norm_weight", "q_norm_epsilon");
    x.k = Normalize(op, x.k, kQueryNorm + 1, "k_norm_weight", "k_norm_epsilon");
  }
  const bool adds_keys = x.k.dim(2) != 0;
  if (op.Flag("do_rotary")) {
    const Value positions = RotaryPositions(op, at, x.q);
    const bool interleaved = op.Flag("rotary_interleaved");
    x.q = RotateByCaches(op, kCosCache, x.q, positions, interleaved);
    if (adds_keys) x.k = RotateByCaches(op, kCosCache, x.k, positions, interleaved);
  }
  if (has_past) {
    x.k = Present(op.Input(kPastKey), x.k, at);
    x.v = Present(op.Input(kPastKey + 1), x.v, at);
  }
  if (!has_past || !adds_keys) {  // With no scatter, another index fails for impossible lengths.
    at.lengths =
        TakeAlong(at.lengths, 1, Select(at.is_valid, 0, op.builder().Integer(kImpossibleIndex)));
  }
  op.SetOutput(1, x.k);
  op.SetOutput(2, x.v);

  const Value k = Slice(x.k, 2, 0, at.total);
  Value v = Slice(x.v, 2, 0, at.total);
  // Rows after a shorter sequence's end may hold NaN, which a weight of zero would not remove.
  if (!batch.Is(1) || op.HasInput(kQuerySeqlens)) {
    v = Select(op.builder().Positions(at.total, 2, 4) < Reshape(at.lengths, {batch, 1, 1, 1}), v,
               0);
  }
  const Attended attended = Attend(x.q, k, v, ReadOptions(op, at, x.q));
  if (op.HasOutput(3)) SetScores(op, attended);
  return JoinHeads(attended.output);
}

absl::Status CheckGroupQueryAttention(const GraphNode& node) {
  for (const char* name : {"k_quant_type", "v_quant_type"}) {
    const auto* kind = FindAttribute<std::string>(node, name);
    if (kind != nullptr && *kind != "NONE") {
      return Unimplemented("a quantized cache, which ", name, " asks for, is not supported");
    }
  }
  SUBJIT_RETURN_IF_ERROR(RefuseFlag(node, "kv_cache_bit_width"));
  SUBJIT_RETURN_IF_ERROR(RefuseInput(node, kKeyScale, "k_scale"));
  SUBJIT_RETURN_IF_ERROR(RefuseInput(node, kKeyScale + 1, "v_scale"));
  return RefuseFlag(node, "sliding_window_cache");
}

constexpr OpInfo kOps[] = {
    {"com.microsoft.GroupQueryAttention",
     {1, 1},
     {1, 17},
     kFloats,
     BuildGroupQueryAttention,
     {.known = Inputs(kTotalLength), .max_outputs = 4, .check_support = CheckGroupQueryAttention}},
};

}  // namespace

std::span<const OpInfo> MicrosoftGroupQueryOps() { return kOps; }

}  // namespace subjit::ops
