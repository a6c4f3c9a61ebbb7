// Makes the kernel of an Attention (kernel/attention.h).

#ifndef SUBJIT_COMPILER_FUSION_TRACE_ATTENTION_H_
#define SUBJIT_COMPILER_FUSION_TRACE_ATTENTION_H_

#include <span>
#include <vector>

#include "compiler/ir/function.h"
#include "compiler/kernel/plan.h"

namespace subjit::fusion {

struct TracedAttention {
  kernel::Dispatch dispatch;
  // Queries, keys and values that the kernel cannot read in place. If there are any, it is no use:
  // make them roots, and trace again.
  std::vector<ir::Id> scattered;
};

TracedAttention TraceAttention(const ir::Function& function, const std::vector<bool>& is_root,
                               ir::Id id, std::span<const ir::Id> results);

}  // namespace subjit::fusion

#endif  // SUBJIT_COMPILER_FUSION_TRACE_ATTENTION_H_
