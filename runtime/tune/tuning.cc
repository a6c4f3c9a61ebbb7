#include "runtime/tune/tuning.h"

#include <chrono>
#include <cmath>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "runtime/device/registry/devices.h"
#include "runtime/launch/tuner.h"
#include "runtime/tune/search.h"
#include "support/status.h"

namespace subjit {
namespace {

// The rest of a launch's time is for the last checks.
constexpr double kSearchShare = 0.92;

class SharedLimit final : public Tuner {
 public:
  SharedLimit(const Profile& profile, double seconds, Interrupt* host)
      : limit_(seconds), whole_(seconds, host), host_(host) {
    for (const KernelTime& time : profile)
      waiting_[time.body] += std::chrono::duration<double>(time.end - time.start).count();
  }

  absl::Status Tune(const TunableCall& call) override {
    const double share = TakeShare(call.body);
    // A loop calls its launches again and again, perhaps with sizes that need other programs.
    if (!seen_.insert(Digest::Of(call.current->program)).second) return absl::OkStatus();
    Deadline deadline(kSearchShare * share * whole_.left(), host_);
    const absl::StatusOr<TuningReport> report = [&] {
      TestBench bench(call);
      return TuneCall(call, bench, deadline, limit_);
    }();
    call.device.Trim();
    SUBJIT_RETURN_IF_ERROR(deadline.interruption());
    SUBJIT_RETURN_IF_ERROR(report.status());
    report_.candidates += report->candidates;
    report_.winners += report->winners;
    report_.seconds_before += report->seconds_before;
    report_.seconds_after += report->seconds_after;
    report_.is_complete &= report->is_complete;
    return absl::OkStatus();
  }

  const TuningReport& report() const { return report_; }

 private:
  // Of the time that is left, among the launches that have not had their turn.
  double TakeShare(const Graph& body) {
    double all = 0;
    for (const auto& [unused, seconds] : waiting_) all += seconds;
    const auto own = waiting_.extract(&body);
    return all == 0 ? 1 : own ? own.mapped() / all : 0;
  }

  const double limit_;
  const Deadline whole_;
  Interrupt* const host_;
  absl::flat_hash_map<const Graph*, double> waiting_;
  absl::flat_hash_set<Digest> seen_;
  TuningReport report_;
};

}  // namespace

absl::Status CheckTunable(const Options& options, double seconds, const CallContext& context) {
  if (!(seconds >= 0) || std::isinf(seconds))
    return InvalidArgument("the limit for tuning is ", seconds, "; expected seconds, from 0 up");
  if (options.reference)
    return InvalidArgument("the reference device has no kernels to tune; choose cpu, cuda or hip");
  if (options.candidate > 0)
    return InvalidArgument("the option candidate leaves nothing to tune; leave it unset");
  const DeviceId id = {
      options.device.platform,
      options.device.is_gpu() ? context.device_index.value_or(options.device.index) : 0};
  const std::string needs =
      absl::StrCat("tuning", options.arch.empty() ? "" : " for " + options.arch,
                   " times kernels, so it needs such a device");
  const absl::StatusOr<Device*> device = OpenDevice(id);
  SUBJIT_RETURN_IF_ERROR(Annotate(device.status(), needs));
  Streams* const streams = (*device)->streams();
  if (streams != nullptr && streams->IsCapturing(context.stream))
    return CannotCapture("tuning has to");
  SUBJIT_ASSIGN_OR_RETURN(const Target target, TargetOf(options));
  const Target& own = (*device)->target();
  if (options.arch.empty() || RunsOn(target, own)) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(needs, ", but ", ToString(id), " is ", own.arch,
                                                    "; tune on that hardware, or only warm here"));
}

CallContext ContextForTuning(const CallContext& context) {
  return {.device_index = context.device_index,
          .stream = context.stream,
          .threads = context.threads,
          .log = context.log,
          .interrupt = context.interrupt};
}

absl::StatusOr<TuningReport> TuneLaunches(absl::FunctionRef<absl::Status(const CallContext&)> run,
                                          const Profile& profile, double seconds,
                                          const CallContext& context) {
  SharedLimit tuner(profile, seconds, context.interrupt);
  CallContext tuning = context;
  tuning.tuner = &tuner;
  SUBJIT_RETURN_IF_ERROR(run(tuning));
  return tuner.report();
}

}  // namespace subjit
