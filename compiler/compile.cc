// The pipeline, in order.

#include "compiler/compile.h"

#include <utility>

#include "compiler/assemble.h"
#include "compiler/backends.h"
#include "compiler/fusion/fuse.h"
#include "compiler/fusion/layout.h"
#include "compiler/fusion/split_reductions.h"
#include "compiler/fusion/winograd.h"
#include "compiler/ir/decompose.h"
#include "compiler/ops/lower.h"
#include "support/status.h"

namespace subjit {
namespace {

void MarkUnalignedArguments(const Signature& signature, kernel::Plan& plan) {
  for (kernel::Call& call : plan.calls) {
    for (int i = 0; i < call.buffers.size(); ++i) {
      const kernel::PlanBuffer& buffer = plan.buffers[call.buffers[i]];
      if (buffer.role != kernel::PlanBuffer::Role::kArgument) continue;
      call.kernel.buffers[i].aligned = signature[buffer.position].aligned;
    }
  }
}

}  // namespace

absl::StatusOr<Compilation> Compile(const Graph& subgraph, const Signature& signature,
                                    const Target& target, const CompileOptions& options) {
  SUBJIT_ASSIGN_OR_RETURN(ir::Function function, Lower(subgraph, signature, options.bake_shapes));
  return Compile(std::move(function), signature, target);
}

absl::StatusOr<Compilation> Compile(ir::Function function, const Signature& signature,
                                    const Target& target) {
  Program program;
  for (ir::Id id : function.outputs) {
    program.outputs.push_back({function[id].type.dtype, ToShape(function[id].type.dims)});
  }

  // A GPU's matrix units leave products too cheap for this.
  if (!target.is_gpu()) {
    SUBJIT_ASSIGN_OR_RETURN(function, fusion::UseWinograd(std::move(function)));
  }
  // Convolutions and sorts become views, dots and reductions, which the later steps then treat like
  // any others.
  SUBJIT_ASSIGN_OR_RETURN(function, ir::Decompose(function));
  // From here on, a value's last axis is the contiguous one wherever that can be arranged.
  SUBJIT_ASSIGN_OR_RETURN(function, fusion::FollowLayouts(function));
  // Before fusion, which would otherwise tie the consumers of a long reduction to its few rows.
  SUBJIT_ASSIGN_OR_RETURN(function, fusion::SplitReductions(std::move(function), target));
  SUBJIT_ASSIGN_OR_RETURN(kernel::Plan plan, fusion::Fuse(std::move(function)));
  if (target.is_gpu()) MarkUnalignedArguments(signature, plan);

  // Scheduling adds buffers, such as packed weights, so places are given last.
  ScheduledPlan scheduled = SchedulePlan(target, plan);
  program.kernels = std::move(scheduled.keys);
  Assemble(plan.buffers, std::move(scheduled.steps), program);
  return Compilation{std::move(program), std::move(scheduled.code)};
}

}  // namespace subjit
