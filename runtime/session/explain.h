// Tells people what a graph would run, without running it.

#ifndef SUBJIT_RUNTIME_SESSION_EXPLAIN_H_
#define SUBJIT_RUNTIME_SESSION_EXPLAIN_H_

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "runtime/launch/call_context.h"
#include "runtime/launch/options.h"
#include "runtime/session/executor.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

struct ExplainOptions {
  bool ir = false;           // Each kernel's IR.
  bool source = false;       // Each kernel's LLVM IR or GPU source.
  bool assembly = false;     // Each kernel's machine code.
  bool times = false;        // How long each pass takes.
  bool svg = false;          // A picture in place of the text.
  bool ops_by_name = false;  // As for report::DescribeFused.
  std::string dump_after;    // The pass after which to show the whole IR, or "all".
};

// A summary, and then each node.
absl::StatusOr<std::string> ExplainNodes(const Executor& executor,
                                         std::span<const TensorView> inputs, const Options& options,
                                         const ExplainOptions& detail, const CallContext& context);

// The same for a launch that a host runs by itself.
absl::StatusOr<std::string> ExplainLaunch(const LaunchOp& op, std::span<const TensorView> arguments,
                                          const ExplainOptions& detail);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_SESSION_EXPLAIN_H_
