// Follows dtypes and shapes through a graph without running it, to warm or explain its launches.
//
// The trail ends at a host kernel, whose outputs only a run can tell, and at a launch whose shapes
// depend on data. Both branches of an If are followed.

#ifndef SUBJIT_RUNTIME_REHEARSAL_H_
#define SUBJIT_RUNTIME_REHEARSAL_H_

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "runtime/call_context.h"
#include "runtime/executor.h"
#include "runtime/options.h"
#include "runtime/session.h"
#include "runtime/tensor_view.h"

namespace subjit {

absl::StatusOr<WarmReport> WarmLaunches(const Executor& executor,
                                        std::span<const TensorView> inputs, const Options& options,
                                        const CallContext& context);

absl::StatusOr<std::string> ExplainNodes(const Executor& executor,
                                         std::span<const TensorView> inputs, const Options& options,
                                         const ExplainOptions& detail, const CallContext& context);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_REHEARSAL_H_
