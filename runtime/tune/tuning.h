// Times candidates for the kernels of launches on the device, and leaves the fastest programs that
// give the same results in the cache. See docs/tuning.md.

#ifndef SUBJIT_RUNTIME_TUNE_TUNING_H_
#define SUBJIT_RUNTIME_TUNE_TUNING_H_

#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/launch/call_context.h"
#include "runtime/launch/options.h"

namespace subjit {

struct TuningReport {
  int64_t candidates = 0;  // That were timed.
  int64_t winners = 0;     // Sites that now have another variant.
  // Of one call of each launch that was searched.
  double seconds_before = 0;
  double seconds_after = 0;
  bool is_complete = true;  // False if the limit left candidates untried.
};

// Fails unless these options and this limit allow tuning.
absl::Status CheckTunable(const Options& options, double seconds, const CallContext& context);

// Tunes each launch that `run` offers to its context's tuner. They share `seconds` as they do the
// time in `profile`, which is that of such a run, and may be empty if there is one launch.
//
// An interrupt ends the search as the limit does, and is then the result.
absl::StatusOr<TuningReport> TuneLaunches(absl::FunctionRef<absl::Status(const CallContext&)> run,
                                          const Profile& profile, double seconds,
                                          const CallContext& context);

// What is left of a host's context for calls that are synchronous and use subjit's memory.
CallContext ContextForTuning(const CallContext& context);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_TUNE_TUNING_H_
