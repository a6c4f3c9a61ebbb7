// Plans one launch, and tells what it would run.

#ifndef SUBJIT_RUNTIME_SESSION_LAUNCH_LISTING_H_
#define SUBJIT_RUNTIME_SESSION_LAUNCH_LISTING_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/launch/call_context.h"
#include "runtime/launch/launch_op.h"
#include "runtime/report/explanation.h"
#include "runtime/session/explain.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

// Appends each line of `lines` that is not empty, after `spaces` spaces.
void AppendIndented(std::string& text, int spaces, const std::string& lines);

class LaunchListing {
 public:
  // It appends to `text`, and completes the last node of `explanation`, which is this launch.
  LaunchListing(const LaunchOp& op, const ExplainOptions& detail, report::Explanation& explanation,
                std::string& text);

  // Returns the types of the outputs. It lists nothing if planning fails.
  absl::StatusOr<std::vector<OutputType>> Plan(std::span<const TensorView> arguments,
                                               const Target& target, const CallContext& context);

  // Lists only the nodes.
  void Skip(const std::string& why);

 private:
  void Print(int indent, const std::string& lines);
  void PrintTitle();
  void PrintNode(const Graph& body, const GraphNode& node);
  void PrintTraffic(const Program& program);
  absl::Status PrintSteps(const Compilation& compilation, const Target& target);
  absl::Status PrintStep(const KernelSet& code, const Step& step, const std::string& when,
                         const Target& target);
  void Record(const Compilation& compilation);

  const LaunchOp& op_;
  const ExplainOptions& detail_;
  report::Explanation& explanation_;
  report::ExplainedNode& node_;
  std::string& text_;
  std::vector<bool> is_shown_;  // Per kernel.
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_SESSION_LAUNCH_LISTING_H_
