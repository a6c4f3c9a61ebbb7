#include "compiler/transforms/shard/sharding.h"

#include <span>

namespace subjit::shard {

bool Same(const Sharding& a, const Sharding& b) {
  return a.kind == b.kind && a.axis == b.axis && Same(a.outer, b.outer) && Same(a.units, b.units) &&
         Same(a.unit, b.unit);
}

// An even split has one unit for each rank, so that equal splits are written alike.
Sharding SplitAlong(int axis, Dim extent, int ranks) {
  const std::optional<Dim> unit = ExactDiv(extent, ranks);
  return {Sharding::Kind::kSplit, axis, 1, unit ? ranks : extent, unit.value_or(1)};
}

Share ShareOf(Dim count, Ranks ranks) {
  const Dim each = FloorDiv(count, ranks.count);
  return {each * ranks.own + Min(count - each * ranks.count, ranks.own),
          FloorDiv(count + (ranks.count - 1 - ranks.own), ranks.count)};
}

Dims LocalDims(Dims dims, const Sharding& sharding, Ranks ranks) {
  if (sharding.is_split())
    dims[sharding.axis] = sharding.outer * ShareOf(sharding.units, ranks).count * sharding.unit;
  return dims;
}

std::optional<Sharding> Reshaped(const Sharding& split, const Dims& from, const Dims& to) {
  const auto before = [](std::span<const Dim> dims, int axis) { return Product(dims.first(axis)); };
  const auto after = [](std::span<const Dim> dims, int axis) {
    return Product(dims.subspan(axis + 1));
  };
  for (int axis = 0; axis < to.size(); ++axis) {
    const std::optional<Dim> outer =
        ExactDiv(before(from, split.axis) * split.outer, before(to, axis));
    const std::optional<Dim> unit = ExactDiv(after(from, split.axis) * split.unit, after(to, axis));
    if (outer && unit) return Sharding{split.kind, axis, *outer, split.units, *unit};
  }
  return std::nullopt;
}

DType SumType(DType dtype) {
  if (IsFloat(dtype)) return ComputeType(dtype);
  return SizeOf(dtype) == 8 ? DType::kInt64 : DType::kInt32;
}

}  // namespace subjit::shard
