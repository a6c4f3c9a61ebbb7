#include "compiler/fusion/scores.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "compiler/fusion/roots.h"
#include "compiler/kernel/kernel.h"

namespace subjit::fusion {
namespace {

bool PassesElementsOn(const ir::Instruction& instruction) {
  return IsView(instruction) || instruction.Is<ir::Elementwise>() || instruction.Is<ir::Gather>() ||
         instruction.Is<ir::Pad>() || instruction.Is<ir::Concat>();
}

bool IsMatrix(const ir::Type& type) {
  return type.rank() >= 2 && !type.dims.back().Is(1) && !type.dims[type.rank() - 2].Is(1);
}

}  // namespace

std::vector<ScoreRole> FindScoreRoles(const ir::Function& function) {
  std::vector<ScoreRole> roles(function.size());
  const auto raise = [&](ir::Id id, ScoreRole role) { roles[id] = std::max(roles[id], role); };
  const auto store = [&](ir::Id id) {
    while (IsView(function[id])) id = function[id].operands[0];
    if (!function[id].operands.empty()) raise(id, ScoreRole::kLines);
  };
  std::vector<bool> gives_range(function.size());
  for (ir::Id id = function.size() - 1; id >= 0; --id) {
    const ir::Instruction& user = function[id];
    if (roles[id] != ScoreRole::kNone && (gives_range[id] || IsMatrix(user.type)))
      raise(id, ScoreRole::kInlined);
    for (int i = 0; i < user.operands.size(); ++i) {
      const ir::Id operand = user.operands[i];
      const bool attends = user.Is<ir::Attention>();
      if (user.Is<ir::ScoreDot>() || (attends && i == ir::Attention::kValues)) {
        store(operand);
      } else if (attends) {
        raise(operand, ScoreRole::kInlined);
        if (ir::Attention::IsBound(i)) gives_range[operand] = true;
      } else if (roles[id] != ScoreRole::kNone && roles[id] != ScoreRole::kLines &&
                 PassesElementsOn(user)) {
        raise(operand, ScoreRole::kFeeds);
        if (gives_range[id]) gives_range[operand] = true;
      }
    }
  }
  for (ir::Id id = 0; id < function.size(); ++id) {
    const ir::Instruction& instruction = function[id];
    if (instruction.Is<ir::ScoreDot>() || (!instruction.Is<ir::Attention>() &&
                                           std::ranges::any_of(instruction.operands, [&](ir::Id x) {
                                             return roles[x] == ScoreRole::kScore;
                                           }))) {
      roles[id] = ScoreRole::kScore;
    }
  }
  return roles;
}

Inlined FindInlined(const ir::Function& function, const std::vector<bool>& is_root, ir::Id id) {
  Inlined inlined = {.instructions = {id}};
  absl::flat_hash_set<ir::Id> seen;
  for (size_t next = 0; next < inlined.instructions.size(); ++next) {
    for (const ir::Id operand : function[inlined.instructions[next]].operands) {
      if (!seen.insert(operand).second) continue;
      if (is_root[operand] || IsInMemory(function[operand])) {
        ++inlined.loads;
      } else {
        inlined.instructions.push_back(operand);
      }
    }
  }
  return inlined;
}

void LimitScoreLoads(const ir::Function& function, std::span<const ScoreRole> roles,
                     std::vector<bool>& is_root) {
  constexpr int kMostLoads = kernel::kMaxBuffers - 16;  // The rest is for results and copies.
  for (ir::Id id = 0; id < function.size(); ++id) {
    if (!function[id].Is<ir::Attention>()) continue;
    const Inlined inlined = FindInlined(function, is_root, id);
    if (inlined.loads <= kMostLoads) continue;
    for (const ir::Id user : inlined.instructions) {
      if (user != id && roles[user] != ScoreRole::kScore) continue;
      for (const ir::Id operand : function[user].operands) {
        if (roles[operand] != ScoreRole::kScore && !function[operand].operands.empty())
          is_root[operand] = true;
      }
    }
  }
}

}  // namespace subjit::fusion
