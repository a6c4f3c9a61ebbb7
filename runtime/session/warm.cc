#include "runtime/session/warm.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <tuple>
#include <utility>

#include "runtime/device/registry/transfer.h"
#include "runtime/session/shape_inference.h"
#include "runtime/tensor/strides.h"
#include "support/status.h"

namespace subjit {
namespace {

// What a dynamic dimension of 0 or 1 is raised by.
constexpr int64_t kRaise = 22;

class Warmer final : public ShapeInference {
 public:
  Warmer(Target target, Fit least_fit, bool guesses, const CallContext& context)
      : ShapeInference(context, guesses), target_(std::move(target)), least_fit_(least_fit) {}

  const WarmReport& report() const { return report_; }

 private:
  absl::StatusOr<OutputTypes> OnLaunch(const Graph& graph, const Executor::Step& step,
                                       std::span<const TensorView> arguments) override {
    std::vector<FixedAxes> fixed;
    for (const ValueId id : step.inputs) fixed.push_back(fixed_[&graph.values[id]]);
    SUBJIT_ASSIGN_OR_RETURN(LaunchOp::Warmed warmed,
                            step.op->Warm(arguments, target_, context(), least_fit_, fixed));
    for (size_t i = 0; i < step.outputs.size(); ++i)
      fixed_[&graph.values[step.outputs[i]]] = warmed.fixed[i];
    SUBJIT_RETURN_IF_ERROR(WarmGrowing(step, arguments, fixed));
    ++report_.warmed;
    report_.kernels += warmed.steps;
    return std::move(warmed.outputs);
  }

  // The programs that a state runs, if it holds all the inputs that can grow in place.
  absl::Status WarmGrowing(const Executor::Step& step, std::span<const TensorView> arguments,
                           std::span<const FixedAxes> fixed) const {
    if (step.growing.empty()) return absl::OkStatus();
    std::vector<TensorView> views(arguments.begin(), arguments.end());
    std::vector<GrowingArgument> growing;
    for (const Executor::Step::GrowingInput& each : step.growing) {
      TensorView& view = views[growing.emplace_back(each.argument).argument];
      view = {view.dtype, view.shape};
    }
    CallContext with_state = context();
    with_state.growing = growing;
    return step.op->Warm(views, target_, with_state, least_fit_, fixed).status();
  }

  void OnSkippedLaunch(const Graph& graph, const Executor::Step& step,
                       const std::string& why) override {
    report_.skipped.push_back(DescribeNode(graph, *step.node) + " was not warmed: " + why);
  }

  const Target target_;
  const Fit least_fit_;
  std::map<const GraphValue*, FixedAxes> fixed_;  // Of what launches give.
  WarmReport report_;
};

// The axes of the inputs that are taken to have one size: those with one name, or else those
// without a name that are at one position.
using Dimension = std::vector<std::pair<size_t, size_t>>;

std::vector<Dimension> DynamicDimensions(const Graph& graph, std::span<const TensorView> inputs) {
  std::map<std::tuple<std::string, size_t, int64_t>, Dimension> groups;
  for (size_t input = 0; input < inputs.size(); ++input) {
    const auto& declared = graph.values[graph.inputs[input]].shape;
    for (size_t axis = 0; declared && axis < declared->size(); ++axis) {
      const auto& [size, name] = (*declared)[axis];
      if (!size)
        groups[{name, name.empty() ? axis : 0, inputs[input].shape[axis]}].emplace_back(input,
                                                                                        axis);
    }
  }
  std::vector<Dimension> dimensions;
  for (auto& [key, axes] : groups) dimensions.push_back(std::move(axes));
  return dimensions;
}

// False if the graph refuses these inputs.
absl::StatusOr<bool> TryWarming(const Executor& executor, std::span<const OwnedTensor> inputs,
                                const Target& target, const CallContext& context) {
  std::vector<TensorView> views;
  for (const OwnedTensor& tensor : inputs) views.push_back(ViewOf(tensor));
  const absl::Status status =
      Warmer(target, Fit::kRight, /*guesses=*/true, context).Walk(executor, views);
  return status.ok() || RefusesSizes(status) ? absl::StatusOr<bool>(status.ok()) : status;
}

// Raises each 0 or 1 of the short lists of integers, which may be sizes, such as the k of a TopK.
absl::Status WarmRaisedValues(const Executor& executor, std::vector<OwnedTensor> inputs,
                              const Target& target, const CallContext& context) {
  for (OwnedTensor& input : inputs) {
    const int64_t count = ElementCount(input.shape);
    if (!IsSigned(input.dtype) || count > kLongestSizeList || LacksData(ViewOf(input))) continue;
    SUBJIT_ASSIGN_OR_RETURN(const Tensor given, ToHost(input, context.stream));
    Shape values;
    for (int64_t i = 0; i < count; ++i) values.push_back(given.GetInt(i));
    for (int64_t& value : values) {
      if (value != 0 && value != 1) continue;
      const int64_t old_value = std::exchange(value, 2);
      OwnedTensor old =
          std::exchange(input, ToOwned(Tensor::OfInts(given.dtype(), given.shape(), values)));
      SUBJIT_ASSIGN_OR_RETURN(const bool is_raised, TryWarming(executor, inputs, target, context));
      if (is_raised) continue;
      value = old_value;
      input = std::move(old);
    }
  }
  return absl::OkStatus();
}

// A program that is planned for a size of 0 or 1 serves no other. So this raises each such
// dimension in turn, by itself or with one other that the graph ties to it, and warms those shapes
// too.
absl::Status WarmRaised(const Executor& executor, std::span<const TensorView> inputs,
                        const Target& target, const CallContext& context) {
  std::vector<OwnedTensor> raised;
  for (const TensorView& view : inputs) raised.push_back(Borrow(view));
  const auto try_raising = [&](std::initializer_list<const Dimension*> dimensions,
                               int64_t amount) -> absl::StatusOr<bool> {
    std::vector<OwnedTensor> tensors = raised;
    for (const Dimension* dimension : dimensions) {
      for (const auto& [input, axis] : *dimension) {
        OwnedTensor& tensor = tensors[input];
        tensor = {tensor.dtype, tensor.shape, {}, nullptr, tensor.device};
        tensor.shape[axis] += amount;
      }
    }
    SUBJIT_ASSIGN_OR_RETURN(const bool is_raised, TryWarming(executor, tensors, target, context));
    if (is_raised) raised = std::move(tensors);
    return is_raised;
  };
  const std::vector<Dimension> dimensions = DynamicDimensions(executor.graph(), inputs);
  for (int count = 0; const Dimension& small : dimensions) {
    if (raised[small[0].first].shape[small[0].second] > 1) continue;
    // A mask of length 1 broadcasts, so it may have to catch up with a sum of those raised so far.
    bool is_raised = false;
    for (int times = 1; !is_raised && times <= std::max(count, 1); ++times) {
      SUBJIT_ASSIGN_OR_RETURN(is_raised, try_raising({&small}, times * kRaise));
    }
    ++count;
    for (auto other = dimensions.begin(); !is_raised && other != dimensions.end(); ++other) {
      if (&*other == &small) continue;
      SUBJIT_ASSIGN_OR_RETURN(is_raised, try_raising({&small, &*other}, kRaise));
    }
  }
  return WarmRaisedValues(executor, std::move(raised), target, context);
}

}  // namespace

absl::StatusOr<WarmReport> WarmLaunches(const Executor& executor,
                                        std::span<const TensorView> inputs, const Options& options,
                                        const CallContext& context) {
  SUBJIT_ASSIGN_OR_RETURN(const Target target, TargetOf(options));
  Warmer warmer(target, Fit::kPlanned, /*guesses=*/!options.bake_shapes, context);
  SUBJIT_RETURN_IF_ERROR(warmer.Walk(executor, inputs));
  if (!options.bake_shapes) SUBJIT_RETURN_IF_ERROR(WarmRaised(executor, inputs, target, context));
  return warmer.report();
}

}  // namespace subjit
