// A program on its device, with one binding of its constants. The executables for all the sizes
// that it serves share it. It is immutable.

#ifndef SUBJIT_RUNTIME_LAUNCH_READY_PROGRAM_H_
#define SUBJIT_RUNTIME_LAUNCH_READY_PROGRAM_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/launch/constants.h"
#include "runtime/launch/loaded_program.h"
#include "runtime/launch/step_runner.h"
#include "runtime/launch/weight.h"
#include "runtime/launch/written_ranges.h"

namespace subjit {

struct ReadyProgram {
  // `body` must outlive its runs.
  static absl::StatusOr<std::shared_ptr<const ReadyProgram>> Make(const Graph& body,
                                                                  LoadedProgram loaded,
                                                                  Weights weights,
                                                                  const Queue& queue);

  ReadyProgram(const Graph& body, LoadedProgram loaded, Weights weights, Constants constants);

  const Program& program() const { return *loaded.program; }

  const Graph& body;
  const LoadedProgram loaded;
  const Weights weights;
  const Constants constants;
  const StepRunner runner;
  std::vector<ByteRange> weight_ranges;   // Of those that steps read where they lie.
  std::vector<size_t> argument_of_input;  // For those that are no weights.
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_READY_PROGRAM_H_
