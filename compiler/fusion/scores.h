// What an Attention's kernel must compute for itself, so that nothing as large as its scores is
// stored.

#ifndef SUBJIT_COMPILER_FUSION_SCORES_H_
#define SUBJIT_COMPILER_FUSION_SCORES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "compiler/ir/function.h"

namespace subjit::fusion {

enum class ScoreRole : uint8_t {
  kNone,
  kFeeds,    // Scores are computed from it, and it may be stored like any other value.
  kInlined,  // It is as large as a mask, or gives a row's range.
  kScore,    // It is computed from a ScoreDot, so it cannot be stored.
  kLines,    // It is the tensor behind queries, keys or values, so it must be.
};

// Per instruction.
std::vector<ScoreRole> FindScoreRoles(const ir::Function& function);

// What inlining a value takes, counting each instruction once however often it is read.
struct Inlined {
  std::vector<ir::Id> instructions;
  int loads = 0;
};
Inlined FindInlined(const ir::Function& function, const std::vector<bool>& is_root, ir::Id id);

// Stores what goes into the scores of any Attention that would have too many buffers otherwise.
void LimitScoreLoads(const ir::Function& function, std::span<const ScoreRole> roles,
                     std::vector<bool>& is_root);

}  // namespace subjit::fusion

#endif  // SUBJIT_COMPILER_FUSION_SCORES_H_
