// The --tune of `subjit warm`.

#ifndef SUBJIT_TOOLS_TUNE_H_
#define SUBJIT_TOOLS_TUNE_H_

#include <csignal>
#include <string>

#include "subjit/subjit.hpp"

namespace subjit::tools {

// While one lives, the first Ctrl-C only ends tuning, so that what has been won is still stored.
class TuningSignals {
 public:
  TuningSignals();
  ~TuningSignals();
  TuningSignals(const TuningSignals&) = delete;
  TuningSignals& operator=(const TuningSignals&) = delete;

 private:
  struct sigaction previous_ = {};
};

// Tunes, warms, and prints what came of it. After a Ctrl-C it only warms.
void Tune(const std::string& name, const Session& session, List<DLTensor> inputs, double seconds);

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_TUNE_H_
