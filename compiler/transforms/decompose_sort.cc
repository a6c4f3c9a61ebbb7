#include "compiler/transforms/decompose_sort.h"

#include <bit>
#include <cstdint>
#include <limits>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "compiler/builder/builder.h"

namespace subjit::ops {
namespace {

// For a row of n, of which k are wanted, counting does n^2 comparisons in one pass, and selection
// makes k passes.
constexpr int64_t kLongestCountedRow = 64;
constexpr int64_t kMostSelected = 8;
constexpr int64_t kShortestChunk = 8;
constexpr int64_t kShortestChunkedRow = 256;

constexpr int64_t kLargestWord = std::numeric_limits<int64_t>::max();
constexpr int64_t kPackedPositions = int64_t{1} << 32;

// One or two int64 tensors, the more significant first. They end in the position, so all differ.
using Keys = absl::InlinedVector<Value, 2>;

template <typename Transform>
Keys Map(Keys keys, Transform transform) {
  for (Value& word : keys) word = transform(word);
  return keys;
}

Value Precedes(const Keys& a, const Keys& b) {
  if (a.size() == 1) return a[0] < b[0];
  return (a[0] < b[0]) | (Equal(a[0], b[0]) & (a[1] < b[1]));
}

// Signed integers of 32 or 64 bits that are in the same order as `x`.
Value Ordinals(Value x) {
  const bool wide = SizeOf(x.dtype()) == 8;
  const DType dtype = wide ? DType::kInt64 : DType::kInt32;
  const int64_t largest = wide ? kLargestWord : std::numeric_limits<int32_t>::max();
  if (IsFloat(x.dtype())) {
    x = Widen(x);
    const Value bits = Bitcast(x, dtype);
    const Value magnitude = bits & largest;
    return Select(IsNan(x), largest, Select(bits < 0, -magnitude, magnitude));
  }
  const bool uses_sign_bit = IsUnsigned(x.dtype()) && SizeOf(x.dtype()) == SizeOf(dtype);
  return uses_sign_bit ? Not(Cast(x, dtype) ^ largest) : Cast(x, dtype);
}

// The positions along the last axis of `x`.
Value Positions(Value x) { return x.builder().Iota(x.dim(-1)); }

Keys MakeKeys(Value x, bool descending) {
  const Value ordinals = descending ? Not(Ordinals(x)) : Ordinals(x);
  const Value high = Cast(ordinals, DType::kInt64);
  if (ordinals.dtype() == DType::kInt32 && x.dim(-1) < kPackedPositions) {
    return {high * kPackedPositions + Positions(x)};
  }
  return {high, Broadcast(Positions(x), x.dims())};
}

Value PositionsIn(const Keys& keys) {
  return keys.size() == 1 ? keys[0] & (kPackedPositions - 1) : keys[1];
}

// An element's rank is the number that precede it.
Value ByCounting(const Keys& keys, Dim count) {
  const int axis = keys[0].rank() - 1;
  const Value preceding =
      Precedes(Map(keys, [&](Value word) { return Unsqueeze(word, axis); }),
               Map(keys, [&](Value word) { return Unsqueeze(word, axis + 1); }));
  const Value ranks = Sum(Cast(preceding, DType::kInt64), {axis + 1});
  const Value wanted = ranks.builder().Positions(count, 0, 2);
  return Sum(Select(Equal(Unsqueeze(ranks, axis), wanted), Unsqueeze(PositionsIn(keys), axis), 0),
             {axis + 1});
}

// Each pass finds the smallest key after the one before.
Value BySelection(const Keys& keys, Dim count) {
  const int axis = keys[0].rank() - 1;
  std::vector<Value> positions;
  Keys candidates = keys;
  for (int64_t pass = 0; pass < count; ++pass) {
    Keys least = {Reduce(Fn::kMin, candidates[0], {axis}, kKeepDims)};
    if (keys.size() == 2) {
      const Value tied = Select(Equal(candidates[0], least[0]), candidates[1], kLargestWord);
      least.push_back(Reduce(Fn::kMin, tied, {axis}, kKeepDims));
    }
    positions.push_back(PositionsIn(least));
    const Value later = Precedes(least, keys);
    candidates = Map(keys, [&](Value word) { return Select(later, word, kLargestWord); });
  }
  return Concat(positions, axis);
}

// The low halves first, and then stably the high ones.
Value ByHalves(Value x, Dim count, bool descending) {
  const int axis = x.rank() - 1;
  const Value ordinals = Ordinals(x);
  const Value by_low = Sort(Cast(ordinals, DType::kUInt32), x.dim(axis), descending);
  const Value high = Cast(Apply(Fn::kShr, {TakeAlong(ordinals, axis, by_low), 32}), DType::kInt32);
  return TakeAlong(by_low, axis, Sort(high, count, descending));
}

// The first `count` elements all lie in the `count` chunks whose own first elements come first.
// Those chunks keep their order, so that ties do.
Value ByChunks(Value x, Dim count, bool descending, int64_t chunk, const TopKRule& rule) {
  const int axis = x.rank() - 1;
  const auto least = [&](Value of) { return DecomposeSort(of, count, false, rule); };
  const Dim chunks = CeilDiv(x.dim(axis), chunk);
  Value ordinals = descending ? Not(Ordinals(x)) : Ordinals(x);
  ordinals = PadAxis(ordinals, axis, 0, chunks * chunk - x.dim(axis),
                     x.builder().Constant(ir::Identity(Fn::kMin, ordinals.dtype())));
  Dims dims = x.dims();
  dims.back() = chunks;
  dims.push_back(chunk);
  Value best = least(Reduce(Fn::kMin, Reshape(ordinals, dims), {axis + 1}));
  best =
      TakeAlong(best, axis, least(chunks < kPackedPositions ? Cast(best, DType::kUInt32) : best));
  dims.pop_back();
  dims.back() = count * chunk;
  const Value positions =
      Reshape(Unsqueeze(best, axis + 1) * chunk + x.builder().Iota(chunk), dims);
  return TakeAlong(positions, axis, least(TakeAlong(ordinals, axis, positions)));
}

}  // namespace

Value DecomposeSort(Value x, Dim count, bool descending, const TopKRule& rule) {
  if (!x.builder().ok()) return x;
  const Dim length = x.dim(-1);
  if (AtMost(count, 1)) return BySelection(MakeKeys(x, descending), count);
  if (length <= kLongestCountedRow) return ByCounting(MakeKeys(x, descending), count);

  // The square root of the ratio makes the two rows that are left equally long.
  const auto ratio = static_cast<uint64_t>(FloorDiv(length, count).typical());
  const int64_t chunk = int64_t{1} << (std::bit_width(ratio) / 2);
  const bool is_small =
      length.typical() <= rule.longest_row && x.size().typical() <= rule.most_elements;
  if (count > 2 && chunk >= kShortestChunk && length.typical() >= kShortestChunkedRow &&
      !is_small && AtMost(count * chunk * 2, length)) {
    return ByChunks(x, count, descending, chunk, rule);
  }
  if (count <= kMostSelected) return BySelection(MakeKeys(x, descending), count);
  if (length >= kPackedPositions)
    return x.builder().Invalid("a row of ", Describe(x),
                               " is too long to sort; the limit is 2^32 - 1");
  return SizeOf(x.dtype()) == 8 ? ByHalves(x, count, descending) : Sort(x, count, descending);
}

}  // namespace subjit::ops
