// Follows dtypes and shapes through a graph without running it, to warm or explain its launches.
//
// The trail ends where a shape depends on data, unless such sizes are guessed. It goes through both
// branches of an If, and through the first iteration of a Loop or Scan.

#ifndef SUBJIT_RUNTIME_SESSION_SHAPE_INFERENCE_H_
#define SUBJIT_RUNTIME_SESSION_SHAPE_INFERENCE_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/launch/call_context.h"
#include "runtime/session/executor.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

// Warming tries values of its own for a list of integers no longer than this.
inline constexpr int64_t kLongestSizeList = 8;

using OutputTypes = std::vector<OutputType>;

// Whether the error may only mean that a graph does not take these sizes.
bool RefusesSizes(const absl::Status& status);

class ShapeInference {
 public:
  // A program that is planned for a guess serves the true size too.
  explicit ShapeInference(const CallContext& context, bool guesses = false)
      : context_(context), guesses_(guesses) {}
  virtual ~ShapeInference() = default;

  absl::Status Walk(const Executor& executor, std::span<const TensorView> inputs);

 protected:
  // Each node meets one of these, in order. A body's nodes come after their own node's title.
  virtual absl::StatusOr<OutputTypes> OnLaunch(const Graph& graph, const Executor::Step& step,
                                               std::span<const TensorView> arguments) = 0;
  virtual void OnSkippedLaunch(const Graph& graph, const Executor::Step& step,
                               const std::string& why) = 0;
  virtual void OnHostNode(const Graph& /*graph*/, const GraphNode& /*node*/) {}
  virtual void OnBody(const std::string& /*name*/) {}

  // What to take for a node's output whose type cannot be inferred.
  virtual InferredValue Assume(const GraphValue& /*value*/) const { return std::nullopt; }

  const CallContext& context() const { return context_; }
  int depth() const { return depth_; }

 private:
  absl::StatusOr<InferredValues> WalkGraph(const Executor& executor, const InferredValues& inputs);
  absl::StatusOr<InferredValues> WalkOp(const Graph& graph, const Executor::Step& step,
                                        const InferredValues& operands);
  absl::StatusOr<InferredValues> WalkRunner(const Executor::Step& step,
                                            const InferredValues& operands);

  const CallContext& context_;
  const bool guesses_;
  bool has_guessed_ = false;
  int depth_ = 0;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_SESSION_SHAPE_INFERENCE_H_
