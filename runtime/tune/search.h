// The search for one call's fastest program. It goes in rounds, each from the best program so far:
//
//   pick     untried neighbours (compiler/backend/sites.h), most of them at the costliest sites
//   screen   compile them in parallel, many sites to a program, and time that step by step
//   confirm  give each that may be faster a program of its own, which duels the best one
//   adopt    take each site's winner, if the outputs agree with those of the untuned program
//
// So it may stop at any time, and keep what it has won.

#ifndef SUBJIT_RUNTIME_TUNE_SEARCH_H_
#define SUBJIT_RUNTIME_TUNE_SEARCH_H_

#include "absl/status/statusor.h"
#include "runtime/launch/tuner.h"
#include "runtime/tune/deadline.h"
#include "runtime/tune/test_bench.h"
#include "runtime/tune/tuning.h"

namespace subjit {

// Searches until the deadline, and replaces the call's program if it found a faster one. `limit` is
// what the user asked for in all. A program that was tuned on this device with as long a limit is
// left alone, and otherwise the search starts from its answers.
absl::StatusOr<TuningReport> TuneCall(const TunableCall& call, TestBench& bench, Deadline& deadline,
                                      double limit);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_TUNE_SEARCH_H_
