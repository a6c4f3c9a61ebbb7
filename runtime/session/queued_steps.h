// The shapes that a state had before each of its queued steps, for as long as that step may turn
// out to have failed. A tensor that grows in place keeps its earlier rows, so its shape is all that
// it takes to undo such a step, and with it those that were queued behind it.

#ifndef SUBJIT_RUNTIME_SESSION_QUEUED_STEPS_H_
#define SUBJIT_RUNTIME_SESSION_QUEUED_STEPS_H_

#include <cstddef>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "graph/tensor.h"
#include "runtime/device/streams.h"

namespace subjit {

class QueuedSteps {
 public:
  // `flag` is the one that the step was queued with.
  void Add(FaultFlag flag, std::vector<Shape> before) {
    steps_.push_back({std::move(flag), std::move(before)});
  }

  // For a tensor that has been replaced, and so has no earlier shape to go back to.
  void Replace(size_t tensor, const Shape& shape) {
    for (Step& step : steps_) step.before[tensor] = shape;
  }

  // The shapes to go back to, if the fault of a step has been reported since the last call.
  std::optional<std::vector<Shape>> TakeUndone() {
    // Steps end in order, and a flag's other owners let go of it only after they have set it.
    for (; !steps_.empty(); steps_.pop_front()) {
      const bool is_settled = steps_.front().flag.use_count() == 1;
      if (*steps_.front().flag) return std::move(std::exchange(steps_, {}).front().before);
      if (!is_settled) break;
    }
    return std::nullopt;
  }

 private:
  struct Step {
    FaultFlag flag;
    std::vector<Shape> before;
  };
  std::deque<Step> steps_;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_SESSION_QUEUED_STEPS_H_
