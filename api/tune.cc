// subjit_*_tune

#include <cstddef>

#include "api/boundary.h"
#include "api/call.h"
#include "api/launch_handle.h"
#include "api/session_handle.h"
#include "runtime/tune/tuning.h"

namespace subjit::api {
namespace {

absl::Status Export(const absl::StatusOr<TuningReport>& report, subjit_tuning* tuning) {
  SUBJIT_RETURN_IF_ERROR(report.status());
  return WriteStruct({.candidates = report->candidates,
                      .winners = report->winners,
                      .seconds_before = report->seconds_before,
                      .seconds_after = report->seconds_after,
                      .is_complete = report->is_complete ? 1 : 0},
                     tuning, "tuning");
}

}  // namespace

extern "C" subjit_status* subjit_launch_tune(const subjit_launch* launch, const DLTensor* arguments,
                                             size_t argument_count, double seconds,
                                             const subjit_context* context, subjit_tuning* tuning) {
  return Enter([&] {
    SUBJIT_REQUIRE(launch);
    SUBJIT_RETURN_IF_ERROR(CheckStructSize(tuning, "tuning"));
    HostCall call;
    SUBJIT_RETURN_IF_ERROR(call.Import(arguments, argument_count, "argument", context));
    SUBJIT_RETURN_IF_ERROR(CheckTunable(launch->op->options(), seconds, call.context()));
    const auto offer = [&](const CallContext& each) {
      return launch->op->Tune(call.tensors(), each);
    };
    return Export(TuneLaunches(offer, {}, seconds, ContextForTuning(call.context())), tuning);
  });
}

extern "C" subjit_status* subjit_session_tune(const subjit_session* session, const DLTensor* inputs,
                                              size_t input_count, double seconds,
                                              const subjit_context* context,
                                              subjit_tuning* tuning) {
  return Enter([&] {
    SUBJIT_REQUIRE(session);
    SUBJIT_RETURN_IF_ERROR(CheckStructSize(tuning, "tuning"));
    HostCall call;
    SUBJIT_RETURN_IF_ERROR(call.Import(session->graph.graph(), inputs, input_count, context));
    return Export(session->session->Tune(call.tensors(), seconds, call.context()), tuning);
  });
}

}  // namespace subjit::api
