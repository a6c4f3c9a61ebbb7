// How a value lies across the ranks.
#ifndef SUBJIT_COMPILER_TRANSFORMS_SHARD_SHARDING_H_
#define SUBJIT_COMPILER_TRANSFORMS_SHARD_SHARDING_H_

#include <cstdint>
#include <optional>

#include "compiler/ir/dim.h"

namespace subjit::shard {

inline constexpr int kMostRanks = 4096;

struct Ranks {
  int own = 0;
  int count = 1;
};

struct Sharding {
  enum class Kind : uint8_t {
    kWhole,    // Every rank has all of it.
    kSplit,    // Each rank has a part.
    kPartial,  // It is the sum of what the ranks have, in SumType.
  };
  Kind kind = Kind::kWhole;

  // A split axis is taken as [outer, units, unit], and each rank has a range of the units. So a
  // split outlasts the reshapes that part a row into heads, or join heads with the batch.
  int axis = 0;
  Dim outer = 1;
  Dim units = 1;
  Dim unit = 1;

  bool is_whole() const { return kind == Kind::kWhole; }
  bool is_split() const { return kind == Kind::kSplit; }
  bool is_partial() const { return kind == Kind::kPartial; }
};

inline constexpr Sharding kPartial = {.kind = Sharding::Kind::kPartial};

bool Same(const Sharding& a, const Sharding& b);

// The split that users see, which is that of numpy.array_split.
Sharding SplitAlong(int axis, Dim extent, int ranks);

// A rank's share of `count` things. The first ranks get one more than the others.
struct Share {
  Dim first;
  Dim count;
};
Share ShareOf(Dim count, Ranks ranks);

// The dims of a rank's part.
Dims LocalDims(Dims dims, const Sharding& sharding, Ranks ranks);

// The same elements for each rank after a reshape, if they are a split of one axis there.
std::optional<Sharding> Reshaped(const Sharding& split, const Dims& from, const Dims& to);

// The dtype in which ranks add up values of this one.
DType SumType(DType dtype);

}  // namespace subjit::shard

#endif  // SUBJIT_COMPILER_TRANSFORMS_SHARD_SHARDING_H_
