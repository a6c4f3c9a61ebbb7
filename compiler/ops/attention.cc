#include "compiler/ops/attention.h"

#include <algorithm>

#include "compiler/builder/builder.h"
#include "compiler/ops/checks.h"

namespace subjit::ops {
namespace {

constexpr int kKeyAxis = 4;

// No sequence is longer, and a position plus this cannot overflow.
constexpr int64_t kWidestWindow = int64_t{1} << 48;

// 16-bit operands stay so for matrix units, and their product is float32.
Value Scores(Value queries, Value k) {
  const Value keys = Transpose(k, {0, 1, 3, 2});
  const DType wide = ComputeType(k.dtype());
  const Dims dims = {Unify(queries.dim(0), k.dim(0)), Unify(queries.dim(1), k.dim(1)),
                     queries.dim(2), queries.dim(3), k.dim(2)};
  return k.builder().Add(ir::Dot{2, 1, wide}, {queries, keys}, {wide, dims});
}

// [batch, heads, queries, keys], or what broadcasts to it, for the axes of `scores`.
Value InGroups(Value x, Value scores) {
  const bool per_head = x.dim(-3) != 1;
  return Reshape(x, {x.dim(-4), per_head ? scores.dim(1) : 1, per_head ? scores.dim(2) : 1,
                     x.dim(-2), x.dim(-1)});
}

Value ApplyMask(Value scores, Value mask) {
  mask = InGroups(mask, scores);
  if (mask.dtype() == DType::kBool) return Select(mask, scores, kMasked);
  const Value bias = Cast(mask, scores.dtype());
  return Select(Equal(bias, kMasked), kMasked, scores + bias);
}

// Each term bounds the key's position, which lets a kernel skip blocks of keys.
Value Visible(Value scores, const AttentionOptions& options) {
  ir::Builder& builder = scores.builder();
  const Value key = builder.Iota(scores.dim(kKeyAxis));
  const Value at = options.positions ? *options.positions : builder.Iota(scores.dim(3));
  const Value query = Reshape(at, {at.dim(-2), 1, 1, at.dim(-1), 1});
  Value visible = builder.Scalar(DType::kBool, 1);
  if (options.lengths) visible = key < Reshape(*options.lengths, {scores.dim(0), 1, 1, 1, 1});
  if (options.after) visible = visible & (key <= query + std::min(*options.after, kWidestWindow));
  if (options.before) visible = visible & (key >= query - std::min(*options.before, kWidestWindow));
  return visible;
}

}  // namespace

Attended Attend(Value q, Value k, Value v, const AttentionOptions& options) {
  Attended a;
  const Value products = Scores(SplitAxis(q, "the query, split into heads,", 1, k.dim(1)), k);
  a.scaled =
      options.scale ? products * *options.scale : products * DefaultScale(products, q.dim(3));
  a.capped = options.softcap > 0 ? Tanh(a.scaled / options.softcap) * options.softcap : a.scaled;
  a.biased = options.mask ? ApplyMask(a.capped, *options.mask) : a.capped;
  a.visible = Visible(a.biased, options);
  a.masked = Select(a.visible, a.biased, kMasked);

  const Value scores = options.softmax_in_double ? Cast(a.masked, DType::kFloat64) : a.masked;
  const Value top = Reduce(Fn::kMax, scores, {kKeyAxis}, kKeepDims);
  a.weights = Softmax(scores, {kKeyAxis});
  if (options.mask || options.lengths || options.before) {
    a.weights = Select(Equal(top, kMasked), 0, a.weights);
  }
  a.weights = Cast(a.weights, products.dtype());
  Value y = Dot(Cast(a.weights, q.dtype()), Cast(v, q.dtype()), 2);

  if (options.sink) {
    const Value sink = InGroups(Reshape(*options.sink, {q.dim(1), 1, 1}), scores);
    const Value logsumexp = top + Log(Sum(Exp(scores - top), {kKeyAxis}, kKeepDims));
    const Value share = Cast(Sigmoid(logsumexp - Cast(sink, scores.dtype())), products.dtype());
    // The share is NaN for a query that sees no key, and otherwise only where the weights are.
    const Value kept = Select(IsNan(share), 1, share);
    a.weights = a.weights * kept;
    y = Cast(Widen(y) * kept, q.dtype());
  }
  a.output = Reshape(y, {q.dim(0), q.dim(1), q.dim(2), v.dim(3)});
  return a;
}

Value DefaultScale(Value x, Dim size) {
  return Cast(1 / Sqrt(x.builder().Integer(size, DType::kFloat64)), x.dtype());
}

Value SplitHeads(Value x, const char* name, Dim heads) {
  CheckRank(x, name, 3);
  return MoveAxis(SplitAxis(x, name, 2, heads), 2, 1);
}

Value JoinHeads(Value x) {
  return Reshape(MoveAxis(x, 1, 2), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

Value JoinGroups(Value scores) {
  return Reshape(scores,
                 {scores.dim(0), scores.dim(1) * scores.dim(2), scores.dim(3), scores.dim(4)});
}

bool CheckPast(Value past, const char* name, Value x) {
  return CheckDType(past, name, DTypeSet(x.dtype())) &&
         CheckDims(past, name, {x.dim(0), x.dim(1), past.dim(2), x.dim(3)});
}

Dim RotatedPairs(Value x, int64_t rotary_embedding_dim) {
  const Dim width = rotary_embedding_dim == 0 ? x.dim(3) : rotary_embedding_dim;
  if (width < 0 || width > x.dim(3) || width.value() % 2 != 0) {
    x.builder().Invalid("cannot rotate ", width.value(), " of a head's ", x.dim(3).value(),
                        " elements; rotary_embedding_dim must be even and at most the head size");
  }
  return FloorDiv(width, 2);
}

Value Rotate(Value x, Value cos, Value sin, bool interleaved) {
  const Value wide = Widen(x);
  const Dim pairs = cos.dim(2);
  const Dim width = pairs * 2;
  // With the two members of a pair on an axis of their own, each element's partner is a reversal.
  const int member = interleaved ? 4 : 3;
  const auto per_member = [&](Value table) {
    return Unsqueeze(Unsqueeze(Widen(table), 1), member);
  };
  const Value paired =
      Reshape(Slice(wide, 3, 0, width),
              {x.dim(0), x.dim(1), x.dim(2), interleaved ? pairs : 2, interleaved ? 2 : pairs});
  const Value sign = Cast(x.builder().Positions(2, member, 5) * 2 - 1, wide.dtype());
  const Value rotated =
      paired * per_member(cos) + Reverse(paired, member) * (sign * per_member(sin));
  const Value y = Concat({Reshape(rotated, {x.dim(0), x.dim(1), x.dim(2), width}),
                          Slice(wide, 3, width, x.dim(3) - width)},
                         3);
  return Cast(y, x.dtype());
}

}  // namespace subjit::ops
