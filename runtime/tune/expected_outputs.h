// The outputs of the untuned program, which those of a tuned one must agree with.

#ifndef SUBJIT_RUNTIME_TUNE_EXPECTED_OUTPUTS_H_
#define SUBJIT_RUNTIME_TUNE_EXPECTED_OUTPUTS_H_

#include <span>
#include <vector>

#include "compiler/ops/signature.h"
#include "graph/graph.h"

namespace subjit {

class ExpectedOutputs {
 public:
  ExpectedOutputs(const Graph& body, const Signature& signature, std::vector<Tensor> outputs);

  // Whether this node of the body leads to an output that would show a mistake: one that has two
  // different finite values, or a single one that is not 0.
  bool Covers(int node) const { return node >= 0 && node < std::ssize(covered_) && covered_[node]; }

  // Floats may differ by rounding, at the coarsest precision in the body. Anything else must be
  // equal, NaNs and infinities too.
  bool AgreeWith(std::span<const Tensor> outputs) const;

 private:
  std::vector<Tensor> outputs_;
  std::vector<double> scales_;  // Per output, the root of its finite elements' mean square.
  std::vector<bool> covered_;
  double tolerance_;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_TUNE_EXPECTED_OUTPUTS_H_
