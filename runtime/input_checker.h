// Holds a run's inputs to what the graph declares.

#ifndef SUBJIT_RUNTIME_INPUT_CHECKER_H_
#define SUBJIT_RUNTIME_INPUT_CHECKER_H_

#include <span>
#include <vector>

#include "absl/status/status.h"
#include "graph/graph.h"
#include "runtime/tensor_view.h"

namespace subjit {

class InputChecker {
 public:
  // `graph` must outlive it.
  explicit InputChecker(const Graph& graph);

  // Checks their number, layouts, dtypes and shapes, and that dimensions with one name agree.
  absl::Status Check(std::span<const TensorView> inputs) const;

 private:
  struct Axis {
    int input;
    int axis;
  };
  struct Tie {
    Axis first;
    Axis second;
  };

  const Graph& graph_;
  std::vector<Tie> ties_;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_INPUT_CHECKER_H_
