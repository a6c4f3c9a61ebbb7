#include "tools/tune.h"

#include <atomic>

#include "tools/console.h"

namespace subjit::tools {
namespace {

std::atomic<bool> is_interrupted = false;

std::string Describe(const subjit_tuning& tuning) {
  const std::string ending =
      tuning.is_complete != 0 ? "" : "; a longer --tune-seconds would try more";
  if (tuning.candidates == 0)
    return (tuning.is_complete != 0 ? "nothing left to tune" : "nothing timed") + ending;
  return "timed " + Count(static_cast<double>(tuning.candidates), "candidate") + ", " +
         (tuning.winners == 0 ? "and none was faster"
                              : "kept " + std::to_string(tuning.winners) + ", from " +
                                    FormatDuration(tuning.seconds_before) + " to " +
                                    FormatDuration(tuning.seconds_after)) +
         ending;
}

}  // namespace

TuningSignals::TuningSignals() {
  struct sigaction action = {};
  action.sa_handler = [](int) { is_interrupted = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, &previous_);
}

TuningSignals::~TuningSignals() { sigaction(SIGINT, &previous_, nullptr); }

void Tune(const std::string& name, const Session& session, List<DLTensor> inputs, double seconds) {
  const auto check = [] {
    if (is_interrupted) throw Error(SUBJIT_CANCELLED, "interrupted");
  };
  Context context = ConsoleContext();
  context.SetInterrupt(check);
  try {
    Print(name + ": " + Describe(session.Tune(inputs, seconds, context)) + "\n");
  } catch (const Error& error) {
    if (error.code() != SUBJIT_CANCELLED) throw;
    Note("tuning was interrupted, and what it had won is kept; another Ctrl-C ends warming too");
    session.Warm(inputs, ConsoleContext());
  }
}

}  // namespace subjit::tools
