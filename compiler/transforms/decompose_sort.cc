// Each element becomes an integer key that ends in its position. Keys are then all distinct, so any
// way of ordering them is stable, and the answer is read off the smallest ones.

#include "compiler/transforms/decompose_sort.h"

#include <bit>
#include <cstdint>
#include <limits>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "compiler/builder/builder.h"

namespace subjit::ops {
namespace {

// For a row of n, of which k are wanted, counting does n^2 comparisons in one pass, selection makes
// k passes, and the network makes about log2(k)^2 / 2 + 2 log2(k), each with a gather.
constexpr int64_t kLongestCountedRow = 64;
constexpr int64_t kMostSelected = 16;
constexpr int64_t kLowestFold = 8;

constexpr int64_t kLargestWord = std::numeric_limits<int64_t>::max();
constexpr int64_t kPackedPositions = int64_t{1} << 32;

// One or two int64 tensors, the more significant first.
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

Keys Choose(Value condition, Keys if_true, const Keys& if_false) {
  for (size_t i = 0; i < if_true.size(); ++i)
    if_true[i] = Select(condition, if_true[i], if_false[i]);
  return if_true;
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

// One stage of a sorting network: i and i ^ `partner` are put in order. They differ in `top_bit`
// and none above it. Both are marked as varying, so that all stages are one kernel.
Keys Exchange(const Keys& keys, int64_t partner, int64_t top_bit) {
  const int axis = keys[0].rank() - 1;
  const Value positions = Positions(keys[0]);
  const Keys others =
      Map(keys, [&](Value word) { return Take(word, axis, positions ^ Dim::Varying(partner)); });
  const Value is_first = Equal(positions & Dim::Varying(top_bit), 0);
  return Choose(Precedes(keys, others) ^ is_first, others, keys);
}

// Sorts each run of `length` keys that rises and then falls, or is a rotation of such a run.
Keys SortBitonicRuns(Keys keys, int64_t length) {
  for (int64_t bit = length / 2; bit > 0; bit /= 2) keys = Exchange(keys, bit, bit);
  return keys;
}

// Of each two sorted runs of `length`, keeps the smaller half of the keys, as one bitonic run.
Keys KeepSmallerHalves(const Keys& keys, int64_t length) {
  const int axis = keys[0].rank() - 1;
  const Value kept = keys[0].builder().Iota(Dim::Varying(keys[0].dim(-1).value() / 2, length));
  const Value left = kept + (kept & -length);
  const Keys rising = Map(keys, [&](Value word) { return Take(word, axis, left); });
  const Keys falling =
      Map(keys, [&](Value word) { return Take(word, axis, left ^ (2 * length - 1)); });
  return Choose(Precedes(rising, falling), rising, falling);
}

// Batcher's bitonic sort makes sorted runs of at least `count`, which are then merged in pairs,
// dropping the larger half each time.
Value ByNetwork(Keys keys, Dim count) {
  const int axis = keys[0].rank() - 1;
  const auto power_of_two = [](Dim n) {
    int64_t power = 1;
    while (power < n) power *= 2;
    return power;
  };
  const int64_t run = power_of_two(count);
  const Dim length = keys[0].dim(-1);
  keys = Map(keys, [&](Value word) {
    return PadAxis(word, axis, 0, power_of_two(length) - length, kLargestWord);
  });
  for (int64_t half = 1; half < run; half *= 2) {
    keys = SortBitonicRuns(Exchange(keys, 2 * half - 1, half), half);
  }
  while (keys[0].dim(-1) > run) keys = SortBitonicRuns(KeepSmallerHalves(keys, run), run);
  return Slice(PositionsIn(keys), axis, 0, count);
}

Value Smallest(const Keys& keys, Dim count) {
  if (count == 1) return BySelection(keys, count);
  if (keys[0].dim(-1) <= kLongestCountedRow) return ByCounting(keys, count);
  return count <= kMostSelected ? BySelection(keys, count) : ByNetwork(keys, count);
}

// Folds the row into `height` rows. The smallest keys all lie in the `count` columns whose own
// smallest keys come first, so two short rows are sorted in place of a long one.
Value ByColumns(Value keys, Dim count, int64_t height) {
  const int axis = keys.rank() - 1;
  const Dim width = CeilDiv(keys.dim(axis), height);
  keys = PadAxis(keys, axis, 0, height * width - keys.dim(axis), kLargestWord);
  Dims dims = keys.dims();
  dims.back() = height;
  dims.push_back(width);
  const Value columns = Smallest({Reduce(Fn::kMin, Reshape(keys, dims), {axis})}, count) % width;
  const Value positions = Unsqueeze(columns, axis + 1) + keys.builder().Iota(height) * width;
  dims.pop_back();
  dims.back() = count * height;
  return Smallest({TakeAlong(keys, axis, Reshape(positions, dims))}, count);
}

}  // namespace

Value DecomposeSort(Value x, Dim count, bool descending) {
  const Keys keys = MakeKeys(x, descending);
  if (keys.size() == 1 && count > 2) {
    // The square root of the ratio makes the two rows equally long.
    const auto ratio = static_cast<uint64_t>(FloorDiv(x.dim(-1), count).typical());
    const int64_t height = int64_t{1} << (std::bit_width(ratio) / 2);
    if (height >= kLowestFold && AtMost(count, CeilDiv(x.dim(-1), height)))
      return ByColumns(keys[0], count, height);
  }
  return Smallest(keys, count);
}

}  // namespace subjit::ops
