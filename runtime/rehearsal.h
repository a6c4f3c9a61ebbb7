// Follows dtypes and shapes through a graph without running it, to warm or explain its launches.
//
// The trail ends where a shape depends on data. It goes through both branches of an If, and through
// the first iteration of a Loop or Scan.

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
