// In a buffer, the axis of units comes first, so that each rank's piece is one run.

#include "compiler/transforms/shard/collectives.h"

#include <limits>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "compiler/builder/builder.h"

namespace subjit::shard {
namespace {

using ops::Value;
using Kind = Collective::Kind;

// MPI counts in 32 bits.
constexpr int64_t kMostElements = std::numeric_limits<int32_t>::max();

// [what comes before the units, `units`, what comes after], for a value of `dims`.
Dims AroundUnits(std::span<const Dim> dims, const Sharding& split, Dim units) {
  return {Product(dims.first(split.axis)) * split.outer, units,
          Product(dims.subspan(split.axis + 1)) * split.unit};
}

Value UnitsFirst(Value x, const Sharding& split, Dim units) {
  return Transpose(Reshape(x, AroundUnits(x.dims(), split, units)), {1, 0, 2});
}

// The reverse, from any shape.
Value UnitsBack(Value buffer, const Dims& dims, const Sharding& split, Dim units) {
  const Dims around = AroundUnits(dims, split, units);
  return Reshape(Transpose(Reshape(buffer, {around[1], around[0], around[2]}), {1, 0, 2}), dims);
}

// Gives the flat buffer that is received. `whole` is the same for every rank.
Value Communicate(Kind kind, Value sent, Dim whole, Dim received, const Dims& to_each,
                  const Dims& from_each) {
  ir::Builder& builder = sent.builder();
  if (whole > kMostElements) {
    return builder.Fail(absl::ResourceExhaustedError(absl::StrCat(
        "the ", Name(kind), " would have ", whole.example(), " elements, and the limit is ",
        kMostElements, "; split the tensors along other axes")));
  }
  ir::Callee callee = {.results = {{sent.dtype(), {AsExtent(received)}}}, .config_sizes = to_each};
  callee.config_sizes.insert(callee.config_sizes.end(), from_each.begin(), from_each.end());
  const Shape counts = ExampleShape(callee.config_sizes);
  callee.routine = Collective{kind, sent.dtype(), {counts.begin(), counts.end()}};
  return builder.AddCall(std::make_shared<const ir::Callee>(std::move(callee)), {sent})[0];
}

Dims SizesOfParts(const Dims& dims, const Sharding& split, int ranks) {
  Dims sizes;
  for (int rank = 0; rank < ranks; ++rank)
    sizes.push_back(Product(LocalDims(dims, split, {rank, ranks})));
  return sizes;
}

// `dims` with the split axis as two: its outer factor, and the rest, which has `units`.
Dims ApartFromOuter(Dims dims, const Sharding& split, Dim units) {
  dims[split.axis] = units * split.unit;
  dims.insert(dims.begin() + split.axis, split.outer);
  return dims;
}

}  // namespace

Value TakePart(Value whole, const Sharding& split, Ranks ranks, bool is_constant) {
  const Share share = ShareOf(split.units, ranks);
  const Dim first = is_constant ? share.first : share.first.AsVarying();
  const Value apart = Reshape(whole, ApartFromOuter(whole.dims(), split, split.units));
  return Reshape(Slice(apart, split.axis + 1, first * split.unit, share.count * split.unit),
                 LocalDims(whole.dims(), split, ranks));
}

Value AllGather(Value part, const Dims& dims, const Sharding& split, Ranks ranks) {
  const Value sent = UnitsFirst(part, split, ShareOf(split.units, ranks).count);
  const Value all =
      Communicate(Kind::kAllGather, sent, Product(dims), Product(dims),
                  Dims(ranks.count, part.size()), SizesOfParts(dims, split, ranks.count));
  return UnitsBack(all, dims, split, split.units);
}

Value AllToAll(Value part, const Dims& dims, const Sharding& from, const Sharding& to,
               Ranks ranks) {
  const Dims local = LocalDims(dims, to, ranks);
  const Dims sizes = SizesOfParts(local, from, ranks.count);
  const Value all = Communicate(Kind::kAllToAll, UnitsFirst(part, to, to.units), Product(dims),
                                Product(local), SizesOfParts(part.dims(), to, ranks.count), sizes);
  const Dim units = ShareOf(to.units, ranks).count;
  if (from.units.Is(ranks.count)) {
    // The pieces are alike, so one transposition puts them all in place.
    const Dims each = LocalDims(local, from, ranks);
    const Dims around = AroundUnits(each, to, units);
    const Value pieces =
        Transpose(Reshape(all, {ranks.count, around[1], around[0], around[2]}), {0, 2, 1, 3});
    return UnitsBack(pieces, local, from, from.units);
  }
  std::vector<Value> pieces;
  Dim start = 0;
  for (int rank = 0; rank < ranks.count; start += sizes[rank++]) {
    const Ranks other = {rank, ranks.count};
    const Value piece =
        UnitsBack(Slice(all, 0, start, sizes[rank]), LocalDims(local, from, other), to, units);
    pieces.push_back(Reshape(piece, ApartFromOuter(local, from, ShareOf(from.units, other).count)));
  }
  return Reshape(Concat(pieces, from.axis + 1), local);
}

Value AllReduce(Value term, Ranks ranks) {
  const Dims sizes(ranks.count, term.size());
  return Reshape(Communicate(Kind::kAllReduce, term, term.size(), term.size(), sizes, sizes),
                 term.dims());
}

Value ReduceScatter(Value term, const Sharding& split, Ranks ranks) {
  const Dims local = LocalDims(term.dims(), split, ranks);
  const Value own = Communicate(
      Kind::kReduceScatter, UnitsFirst(term, split, split.units), term.size(), Product(local),
      SizesOfParts(term.dims(), split, ranks.count), Dims(ranks.count, Product(local)));
  return UnitsBack(own, local, split, ShareOf(split.units, ranks).count);
}

Value AsTerm(Value x) {
  return Cast(IsCoded(x.dtype()) ? Bitcast(x, DType::kUInt8) : x, SumType(x.dtype()));
}

Value FromSum(Value sum, DType dtype) {
  return IsCoded(dtype) ? Bitcast(Cast(sum, DType::kUInt8), dtype) : Cast(sum, dtype);
}

}  // namespace subjit::shard
