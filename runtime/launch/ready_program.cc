#include "runtime/launch/ready_program.h"

#include <utility>

#include "runtime/device/registry/devices.h"
#include "runtime/launch/signatures.h"
#include "support/status.h"

namespace subjit {

absl::StatusOr<std::shared_ptr<const ReadyProgram>> ReadyProgram::Make(const Graph& body,
                                                                       LoadedProgram loaded,
                                                                       Weights weights,
                                                                       const Queue& queue) {
  SUBJIT_ASSIGN_OR_RETURN(Constants constants, PrepareConstants(loaded, weights, body, queue));
  return std::make_shared<const ReadyProgram>(body, std::move(loaded), std::move(weights),
                                              std::move(constants));
}

ReadyProgram::ReadyProgram(const Graph& body, LoadedProgram loaded, Weights weights,
                           Constants constants)
    : body(body),
      loaded(std::move(loaded)),
      weights(std::move(weights)),
      constants(std::move(constants)),
      runner(body, this->loaded, this->weights, this->constants) {
  for (size_t input = 0, arguments = 0; input < this->weights.size(); ++input) {
    const Weight* const weight = this->weights[input].get();
    argument_of_input.push_back(weight == nullptr ? arguments++ : 0);
    if (this->constants.inputs[input] == nullptr) continue;
    const TensorView view = ViewOf(weight->tensor);
    if (IsReadInPlace(view, IdOf(*this->loaded.device)))
      weight_ranges.emplace_back(view.data, FootprintOf(view));
  }
}

}  // namespace subjit
