// Makes a kernel for some roots, by following each back to memory. Views on the way become index
// arithmetic. With %3 as the root,
//
//   %0: float32[3,4] = parameter 0             map i0<4 i1<3
//   %1: float32[4,3] = view [i1,i0] %0    ->     %0 = load b0[i0 + 4*i1]
//   %3: float32[4,3] = Exp %1                    %1 = Exp %0
//                                                store b1[3*i0 + i1] %1

#ifndef SUBJIT_COMPILER_FUSION_TRACE_H_
#define SUBJIT_COMPILER_FUSION_TRACE_H_

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/fusion/domain.h"
#include "compiler/ir/function.h"
#include "compiler/kernel/plan.h"

namespace subjit::fusion {

// In the dispatches made here the sources are instructions. A buffer goes by the instruction whose
// value it holds, or is this.
inline constexpr ir::Id kStatusBuffer = -1;

// A splat as the bits of a kernel's constant.
Dim ScalarBits(const ir::Literal& literal);

// The fixed length that all pieces of a Concat have, if they do. A map kernel computes such pieces
// side by side, with no guards.
std::optional<Dim> CommonPieceLength(const ir::Function& function, const ir::Instruction& concat);

// A kernel, or why there can be none.
struct Traced {
  std::optional<kernel::Dispatch> dispatch;
  const char* obstacle = nullptr;
};

// One kernel that computes and stores all of `members`, which are ascending roots.
//
// The loops are those of the first Dot, Reduce or Scan, or else of the first member. Each member is
// computed either at every point or at every outer point, in its own row-major order. There is no
// kernel if a member fits neither way, if one reads an element of another that a different
// iteration computes, or if the index of a Dot's operand is not affine.
Traced TraceGroup(const ir::Function& function, const std::vector<bool>& is_root,
                  std::span<const ir::Id> members);

// What the kernel of a primitive with loops of its own is built with.
class Tracing {
 public:
  virtual ~Tracing() = default;

  virtual kernel::Builder& builder() = 0;
  virtual const Domain& domain() const = 0;
  virtual kernel::NodeId Read(ir::Id id, const Position& position) = 0;
  virtual void Write(ir::Id id, const Position& position, kernel::NodeId value) = 0;
};

// Runs `trace` until the domain needs no more splits. `score_dot` gives the value of a ScoreDot at
// some coordinates.
using ScoreDotTracer =
    std::function<kernel::NodeId(Tracing&, ir::Id, const std::vector<kernel::Index>&)>;
kernel::Dispatch TraceAttentionLoops(const ir::Function& function, const std::vector<bool>& is_root,
                                     Domain domain, const ScoreDotTracer& score_dot,
                                     absl::FunctionRef<void(Tracing&)> trace);

// The kernels that fill the buffer of `root`, a Concat or a Scatter, in turn.
std::vector<kernel::Dispatch> TraceInParts(const ir::Function& function,
                                           const std::vector<bool>& is_root, ir::Id root);

}  // namespace subjit::fusion

#endif  // SUBJIT_COMPILER_FUSION_TRACE_H_
