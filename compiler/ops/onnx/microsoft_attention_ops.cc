// com.microsoft's Attention, QAttention, MultiHeadAttention and RotaryEmbedding.

#include <cstdint>
#include <limits>
#include <optional>

#include "compiler/ops/attention.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/onnx/delegate.h"
#include "compiler/ops/onnx/microsoft.h"
#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/onnx/quantized.h"
#include "compiler/ops/op_context.h"

namespace subjit::ops {
namespace {

// From a mask of one axis: lengths, lengths and then starts, or lengths and then running sums of
// lengths, which say nothing more.
Value KeysInRange(Value mask, const char* name, Dim batch, Dim keys) {
  ir::Builder& builder = mask.builder();
  const Value key = builder.Iota(keys);
  const auto bound = [&](Dim first) {
    return Reshape(Cast(Slice(mask, 0, first, batch), DType::kInt64), {batch, 1, 1, 1});
  };
  if (mask.dim(0) == batch || mask.dim(0) == batch * 3 + 2) return key < bound(0);
  if (mask.dim(0) == batch * 2) return (key < bound(0)) & (key >= bound(batch));
  return builder.Invalid(name, " has shape ", Describe(mask.dims()), "; with one axis, expected ",
                         Describe({batch}), ", ", Describe({batch * 2}), " or ",
                         Describe({batch * 3 + 2}));
}

// Whether each key is no padding. It broadcasts to [batch, heads, queries, keys].
Value UnpaddedKeys(Value mask, const char* name, Value q, Dim keys) {
  if (!CheckDType(mask, name, kIndexTypes) || !CheckRank(mask, name, 1, 4)) return mask;
  const Dim batch = q.dim(0);
  const Dim queries = q.dim(2);
  if (mask.rank() == 1) return KeysInRange(mask, name, batch, keys);
  if (mask.rank() == 4) {  // A square of every position that there could be.
    const Dim side = Max(mask.dim(3), keys);
    CheckDims(mask, name, {batch, 1, side, side});
    return Slice(Slice(mask, 2, keys - queries, queries), 3, 0, keys) > 0;
  }
  if (mask.rank() == 3) {
    CheckDims(mask, name, {batch, queries, keys});
    return Unsqueeze(mask, 1) > 0;
  }
  // One column stands for all keys, and to mask them all changes nothing.
  if (mask.dims() != Dims{batch, keys} && mask.dim(1) == 1 &&
      CheckBroadcasts(mask, name, {batch, 1})) {
    return mask.builder().Scalar(DType::kBool, 1);
  }
  CheckDims(mask, name, {batch, keys});
  return Reshape(mask, {batch, 1, 1, keys}) > 0;
}

struct MaskInputs {
  int padding;
  const char* padding_name;
  int bias;
};

// The first `past` keys are from earlier runs.
Attended AttendWithMasks(OpContext& op, const Projections& x, Dim past, const MaskInputs& inputs) {
  const Dim queries = x.q.dim(2);
  const Dim keys = x.k.dim(2);
  AttentionOptions options = {.scale = ReadScale(op),
                              .mask = ReadAttentionBias(op, inputs.bias, x.q, keys)};
  if (op.HasInput(inputs.padding)) {
    const Value filter =
        op.builder().Scalar(ComputeType(x.q.dtype()), op.Float("mask_filter_value", -10000));
    const Value padding =
        Select(UnpaddedKeys(op.Input(inputs.padding), inputs.padding_name, x.q, keys), 0, filter);
    options.mask = options.mask ? *options.mask + padding : padding;
  }
  if (op.Flag("unidirectional")) {
    const Value query = op.builder().Iota(queries);
    options.after = 0;
    options.positions = query + past;
    // The last query sees every key, also where there are more new keys than queries.
    if (!Same(past + queries, keys)) {
      options.positions = Select(query + 1 < queries, *options.positions, keys);
    }
  }
  return Attend(x.q, x.k, x.v, options);
}

// past_sequence_length, for a past and a present that share a buffer of `rows`.
Dim RowsInUse(OpContext& op, int position, Dim rows, Dim added) {
  const Dim past = op.KnownDim(position);
  if (past < 0 || past + added > rows) {
    op.Invalid("past_sequence_length is ", past.example(), " and ", added.example(),
               " more come, but the past has room for ", rows.example());
  }
  return past;
}

// The present. Its rows from `first` on, or else new ones, are `x`.
Value Extend(Value past, Value x, std::optional<Dim> first) {
  if (!first) return Concat({past, x}, x.rank() - 2);
  return WriteRows(past, x, x.builder().Positions(x.dim(-2), 1, 2) + *first);
}

Dims HiddenSizes(OpContext& op, Dim columns) {
  const Dim third = FloorDiv(columns, 3);
  const Dims sizes =
      op.Has("qkv_hidden_sizes") ? ToDims(op.Ints("qkv_hidden_sizes")) : Dims{third, third, third};
  if (sizes.size() == 3 && sizes[0] > 0 && sizes[0] == sizes[1] && sizes[2] > 0 &&
      sizes[0] * 2 + sizes[2] == columns) {
    return sizes;
  }
  op.Invalid("the ", columns.example(), " columns of weights do not split into qkv_hidden_sizes ",
             Describe(sizes), "; expected three positive sizes, of which the first two are equal");
  return {0, 0, 0};
}

Value Project(OpContext& op) {
  const Value input = op.Input(0);
  const Value weights = InputLikeFirst(op, 1, "weights");
  CheckRank(input, "input", 3);
  CheckDims(weights, "weights", {input.dim(2), weights.dim(1)});
  const Value all = MatMul(input, weights);
  if (!op.HasInput(2)) return all;
  return op.Narrow(Widen(all) + WideInputOrZeros(op, 2, "bias", {weights.dim(1)}));
}

Projections SplitProjections(OpContext& op, Value all) {
  const Dims sizes = HiddenSizes(op, all.dim(2));
  const int64_t heads = PositiveInt(op, "num_heads");
  const auto part = [&](int i, const char* name) {
    return SplitHeads(Slice(all, 2, sizes[0] * i, sizes[i]), name, heads);
  };
  return {part(0, "Q"), part(1, "K"), part(2, "V")};
}

// Attention from its projections on. The mask and the past are at the positions that it has them.
Value AttendToProjections(OpContext& op, Value all) {
  Projections x = SplitProjections(op, all);
  const Dim added = x.k.dim(2);
  Dim before = 0;
  if (op.HasInput(4) || op.HasOutput(1)) {
    if (x.k.dim(3) != x.v.dim(3)) return op.Invalid("past and present need K and V of one size");
    Value present = Concat({Unsqueeze(x.k, 0), Unsqueeze(x.v, 0)}, 0);
    if (op.HasInput(4)) {
      const Value past = InputLikeFirst(op, 4, "past");
      CheckDims(past, "past", {2, x.k.dim(0), x.k.dim(1), past.dim(3), x.k.dim(3)});
      const bool is_shared = op.Flag("past_present_share_buffer");
      if (is_shared && !op.HasInput(6)) {
        return op.Invalid("past_present_share_buffer needs past_sequence_length");
      }
      before = is_shared ? RowsInUse(op, 6, past.dim(3), added) : past.dim(3);
      present = Extend(past, present, is_shared ? std::optional(before) : std::nullopt);
      const Value in_use = Slice(present, 3, 0, before + added);
      x.k = Squeeze(Slice(in_use, 0, 0, 1), 0);
      x.v = Squeeze(Slice(in_use, 0, 1, 1), 0);
    }
    op.SetOutput(1, present);
  }
  return JoinHeads(AttendWithMasks(op, x, before, {3, "mask_index", 5}).output);
}

Value BuildAttention(OpContext& op) { return AttendToProjections(op, Project(op)); }

Value BuildQAttention(OpContext& op) {
  if (!CheckRank(op.Input(0), "input", 3) || !CheckRank(op.Input(1), "weight", 2))
    return op.Input(0);
  const Value all = ScaledProduct(op, {op.Input(0), op.ScalarInput(3), op.OptionalInput(6)},
                                  {op.Input(1), op.Input(4), op.OptionalInput(7)}, op.Input(2));
  OptionalValues values = {all, op.OptionalInput(5), op.OptionalInput(8), {}};
  GraphNode node = op.node();
  node.inputs = {0, kNoValue, kNoValue, values[1] ? 1 : kNoValue, values[2] ? 2 : kNoValue};
  node.outputs = {kNoValue, op.HasOutput(1) ? 3 : kNoValue};
  OpContext plain = op.For(node, values);
  const Value y = AttendToProjections(plain, all);
  if (values[3]) op.SetOutput(1, *values[3]);
  return y;
}

absl::Status CheckAttention(const GraphNode& node) { return RefuseFlag(node, "do_rotary"); }

// Part `index` of [batch, sequence, heads, parts, size].
Value Unpack(Value packed, const char* name, Dim heads, int parts, int index) {
  CheckDims(packed, name, {packed.dim(0), packed.dim(1), heads, parts, packed.dim(4)});
  return MoveAxis(Squeeze(Slice(packed, 3, index, 1), 3), 2, 1);
}

Projections ReadProjections(OpContext& op, Dim heads) {
  const Value query = op.Input(0);
  if (!op.HasInput(1) && !op.HasInput(2)) {
    const auto part = [&](int i) { return Unpack(query, "query, with no key,", heads, 3, i); };
    return {part(0), part(1), part(2)};
  }
  const Value q = SplitHeads(query, "query", heads);
  const Value key = InputLikeFirst(op, 1, "key");
  if (!op.HasInput(2)) {
    const auto part = [&](int i) { return Unpack(key, "key, with no value,", heads, 2, i); };
    return {q, part(0), part(1)};
  }
  const Value value = InputLikeFirst(op, 2, "value");
  CheckRank(key, "key", 3, 4);
  CheckRank(value, "value", key.rank());
  if (key.rank() == 4) return {q, key, value};
  return {q, SplitHeads(key, "key", heads), SplitHeads(value, "value", heads)};
}

void AddBias(OpContext& op, Projections& x) {
  const Dim heads = x.q.dim(1);
  const Dim hidden = heads * x.q.dim(3);
  const Value bias = WideInputOrZeros(op, 3, "bias", {hidden * 2 + heads * x.v.dim(3)});
  const auto add = [&](Value& part, int index) {
    const Value own = Slice(bias, 0, hidden * index, heads * part.dim(3));
    part = op.Narrow(Widen(part) + Reshape(own, {heads, 1, part.dim(3)}));
  };
  add(x.q, 0);
  // Keys and values of rank 4 are an earlier run's present, which has their bias in it.
  if (op.HasInput(1) && op.Input(1).rank() == 4) return;
  add(x.k, 1);
  add(x.v, 2);
}

Value BuildMultiHeadAttention(OpContext& op) {
  const int64_t heads = PositiveInt(op, "num_heads");
  Projections x = ReadProjections(op, heads);
  const Dim added = x.k.dim(2);
  CheckDims(x.k, "key, split into heads,", {x.q.dim(0), heads, added, x.q.dim(3)});
  CheckDims(x.v, "value, split into heads,", {x.q.dim(0), heads, added, x.v.dim(3)});
  if (op.HasInput(3)) AddBias(op, x);

  Dim before = 0;
  if (HasPair(op, 6, "past_key and past_value")) {
    const Dim rows = op.Input(6).dim(2);
    CheckPast(op.Input(6), "past_key", x.k);
    CheckPast(op.Input(7), "past_value", x.v);
    CheckDims(op.Input(7), "past_value", {x.v.dim(0), heads, rows, x.v.dim(3)});
    before = op.HasInput(8) ? RowsInUse(op, 8, rows, added) : rows;
    const std::optional<Dim> first = op.HasInput(8) ? std::optional(before) : std::nullopt;
    x.k = Extend(op.Input(6), x.k, first);
    x.v = Extend(op.Input(7), x.v, first);
  }
  op.SetOutput(1, x.k);
  op.SetOutput(2, x.v);
  x.k = Slice(x.k, 2, 0, before + added);
  x.v = Slice(x.v, 2, 0, before + added);

  const Attended attended = AttendWithMasks(op, x, before, {4, "key_padding_mask", 5});
  if (op.HasOutput(3)) {
    const double lowest = std::numeric_limits<float>::lowest();
    op.SetOutput(3, op.Narrow(JoinGroups(Select(attended.visible, attended.biased, lowest))));
  }
  return JoinHeads(attended.output);
}

absl::Status CheckMultiHeadAttention(const GraphNode& node) {
  return RefuseInput(node, 9, "cache_indirection");
}

Value BuildRotaryEmbedding(OpContext& op) {
  Value x = op.Input(0);
  const Value cos = op.Input(2);
  if (!CheckRank(x, "input", 3, 4) || !CheckRank(cos, "cos_cache", 2)) return x;
  const int64_t width = op.Int("rotary_embedding_dim", 0);
  if (x.rank() == 3) {
    const bool is_implied = width == 0 && op.Int("num_heads", 0) == 0;
    const Dim heads =
        is_implied ? FloorDiv(x.dim(2), cos.dim(1) * 2) : PositiveInt(op, "num_heads");
    x = SplitHeads(x, "input", Max(heads, 1));
  }
  CheckDims(cos, "cos_cache", {cos.dim(0), RotatedPairs(x, width)});

  // Each token's position, or only that of the first.
  Value positions = op.Input(1);
  CheckDType(positions, "position_ids", kIndexTypes);
  if (positions.rank() < 2 && positions.size() == 1) {
    positions = Cast(op.ScalarInput(1), DType::kInt64) + op.builder().Positions(x.dim(2), 1, 2);
  } else {
    CheckDims(positions, "position_ids", {x.dim(0), x.dim(2)});
  }
  const Value y = RotateByCaches(op, 2, x, positions, op.Flag("interleaved"));
  return op.Input(0).rank() == 4 ? y : JoinHeads(y);
}

constexpr OpInfo kOps[] = {
    {"com.microsoft.Attention",
     {1, 1},
     {2, 7},
     kFloats,
     BuildAttention,
     {.known = Inputs(6), .max_outputs = 2, .check_support = CheckAttention}},
    {"com.microsoft.MultiHeadAttention",
     {1, 1},
     {1, 10},
     kFloats,
     BuildMultiHeadAttention,
     {.known = Inputs(8), .max_outputs = 4, .check_support = CheckMultiHeadAttention}},
    {"com.microsoft.QAttention",
     {1, 1},
     {5, 9},
     kBytes,
     BuildQAttention,
     {.often_zero = Inputs(7), .max_outputs = 2, .check_support = CheckAttention}},
    {"com.microsoft.RotaryEmbedding", {1, 1}, {4, 4}, kFloats, BuildRotaryEmbedding},
};

}  // namespace

std::span<const OpInfo> MicrosoftAttentionOps() { return kOps; }

}  // namespace subjit::ops
