// What tuning a session and tuning a launch share.

#ifndef SUBJIT_INTEGRATIONS_PYTHON_SRC_TUNING_H_
#define SUBJIT_INTEGRATIONS_PYTHON_SRC_TUNING_H_

#include <nanobind/nanobind.h>

#include <exception>

#include "call.h"
#include "subjit/subjit.hpp"
#include "text.h"

namespace subjit::python {

// Calls tune(context) without the GIL, and returns its subjit_tuning as a dict. `progress` is None,
// or takes each line of progress. What it raises ends tuning as Ctrl-C does.
nanobind::dict RunTuning(PythonContext& call, nanobind::handle progress, auto tune) {
  std::exception_ptr raised;
  const auto log = [&](subjit_log_level level, const char* message) {
    call(level, message);
    if (level != SUBJIT_LOG_INFO || progress.is_none() || raised) return;
    const nanobind::gil_scoped_acquire acquired;
    try {
      progress(Decode(message));
    } catch (const nanobind::python_error&) {
      raised = std::current_exception();
    }
  };
  const auto check = [&] {
    if (raised) throw Error(SUBJIT_CANCELLED, "the progress function raised an exception");
    call();
  };
  call.context().SetLog(log);
  call.context().SetInterrupt(check);
  subjit_tuning tuning = {};
  try {
    tuning = call.Run([&] { return tune(call.context()); });
  } catch (const Error&) {
    if (!raised) throw;
  }
  if (raised) std::rethrow_exception(raised);
  call.IssueWarnings();
  nanobind::dict report;
  report["candidates"] = tuning.candidates;
  report["winners"] = tuning.winners;
  report["seconds_before"] = tuning.seconds_before;
  report["seconds_after"] = tuning.seconds_after;
  report["is_complete"] = tuning.is_complete != 0;
  return report;
}

}  // namespace subjit::python

#endif  // SUBJIT_INTEGRATIONS_PYTHON_SRC_TUNING_H_
