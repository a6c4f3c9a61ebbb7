// Times two programs in turn, so that a change in the clock or the load falls on both.

#ifndef SUBJIT_RUNTIME_TUNE_DUEL_H_
#define SUBJIT_RUNTIME_TUNE_DUEL_H_

#include "absl/status/statusor.h"
#include "runtime/tune/test_bench.h"

namespace subjit {

// All in seconds.
struct DuelResult {
  double holder = 0;  // The median of its runs.
  double gain = 0;    // The median of what the challenger saved.
  double noise = 0;   // The standard error of that.
};

// Runs it a few times, or for about `seconds`, and returns the least time.
absl::StatusOr<double> TimeWarm(TestBench& bench, const Trial& trial, double seconds,
                                Interrupt* interrupt = nullptr);

// It ends once it is clear on which side of `margin` the gain is, or after about `seconds`.
absl::StatusOr<DuelResult> Duel(TestBench& bench, const Trial& holder, const Trial& challenger,
                                double margin, double seconds, Interrupt* interrupt);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_TUNE_DUEL_H_
