// One seed's graph, run on a device and compared with the reference.

#ifndef SUBJIT_TESTS_DIFFERENTIAL_TRIAL_H_
#define SUBJIT_TESTS_DIFFERENTIAL_TRIAL_H_

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "runtime/launch/options.h"
#include "runtime/session/session.h"
#include "tests/differential/draft.h"
#include "tests/differential/host.h"

namespace subjit::differential {

// Elements of outputs that were compared, and those that may have overflowed and so were not.
struct Coverage {
  int64_t compared = 0;
  int64_t skipped = 0;
  int64_t configs = 0;      // Candidate schedules that were forced: one for each kernel and shape.
  int64_t resized = 0;      // Runs of programs that were planned for other sizes.
  int64_t classes = 0;      // Sizes at which a program was compared with a new plan.
  int64_t differences = 0;  // Graphs whose gradients matched finite differences.
  std::map<std::string, int64_t> collectives;  // Those that ran, by kind.
};

class Trial {
 public:
  // `scale` is as for a Draft.
  Trial(uint32_t seed, double scale, Options options);

  // Runs the graph at each of its shapes. An error lists the least part of it that still fails.
  absl::Status Check(Coverage& coverage);

  // After Check, does the same with each candidate schedule of each kernel, and verifies the IR
  // after each pass.
  absl::Status CheckEveryCandidate(Coverage& coverage);

  // In place of Check, on each rank of a job: splits some inputs, weights and outputs at random.
  absl::Status CheckOnRanks(Coverage& coverage);

  // In place of Check: compares the evaluator's gradients with finite differences, in float64, and
  // then compiled ones with the evaluator's. On the ranks of a job, those are split at random.
  absl::Status CheckGradients(Coverage& coverage);

  // After Check, writes SEED.onnx, and SEED.NAME.npy for the first run's inputs and outputs. An
  // output that is not exact also has SEED.NAME.bound.npy. Writes nothing unless ONNX specifies the
  // outputs.
  absl::Status Export(const std::string& folder) const;

  std::string Listing() const { return Listing(whole_); }

 private:
  // What lies between some of the draft's results, which stand as inputs, and others.
  struct Part {
    std::vector<Value> inputs;
    std::vector<Value> outputs;
  };

  Graph GraphOf(const Part& part) const;
  std::string Listing(const Part& part) const;

  absl::Status EvaluateReference();
  absl::Status CheckBounds() const;
  const Tensor& Input(const std::string& name, int run) const;
  absl::StatusOr<std::vector<OwnedTensor>> Inputs(const Graph& graph, int run, Guard guard) const;
  absl::StatusOr<int> CountForcedKernels() const;
  absl::Status CheckAndShrink(Coverage& coverage) const;
  absl::StatusOr<std::vector<Tensor>> Run(const Session& session, int run, Guard guard) const;
  absl::Status Compare(const Value& value, int run, const Tensor& got, Coverage& coverage) const;
  absl::Status CompareAll(const Part& part, int run, const std::vector<Tensor>& results,
                          Coverage& coverage) const;
  absl::Status CheckOtherSizes(const Part& part, const Graph& partitioned,
                               Coverage& coverage) const;
  absl::Status Check(const Part& part, Coverage& coverage) const;
  Part Shrink() const;

  uint32_t seed_;
  Options options_;
  Draft draft_;
  Part whole_;
  std::map<std::string, std::array<Tensor, kRuns>> reference_;  // Every result and its shadow.
};

}  // namespace subjit::differential

#endif  // SUBJIT_TESTS_DIFFERENTIAL_TRIAL_H_
