// The sharding rule of each primitive. It labels the axes of the operands and the result:
//
//   Dot     (i, k), (k, j) -> (i, j)
//   Scan    (i, -)         -> (i, -)
//
// Splitting all axes of one label lets each rank work by itself. If the result lacks that label, as
// it does k, the ranks have parts of a sum.
#ifndef SUBJIT_COMPILER_TRANSFORMS_SHARD_FACTORS_H_
#define SUBJIT_COMPILER_TRANSFORMS_SHARD_FACTORS_H_

#include <optional>
#include <vector>

#include "compiler/ir/function.h"

namespace subjit::shard {

inline constexpr int kNoLabel = -1;

struct Factors {
  std::vector<ir::Axes> operands;
  ir::Axes result;

  // Labels from here on are those of axes that indices point into. The rank that has an index's
  // element handles it.
  int first_indexed = ir::kMaxRank * 8;
};

// For any instruction. A Reshape and a Call have no labels.
Factors FactorsOf(const ir::Function& function, ir::Id id);

// For a Gather or a Scatter, the axis of the indices along which that of this axis just counts.
std::optional<int> CarriedAxis(const ir::Function& function, ir::Id id, int axis);

}  // namespace subjit::shard

#endif  // SUBJIT_COMPILER_TRANSFORMS_SHARD_FACTORS_H_
