#include "compiler/backend/scheduled.h"

#include "compiler/program/work.h"

namespace subjit {

UnplacedStep& AddStep(const kernel::Dispatch& dispatch, Unit& unit) {
  UnplacedStep& unplaced = unit.steps.emplace_back();
  auto& [step, uses, sizes] = unplaced;
  for (int i = 0; i < dispatch.buffers.size(); ++i) {
    uses.push_back({dispatch.buffers[i], dispatch.kernel.buffers[i].written});
  }
  if (dispatch.callee != nullptr) step.action = dispatch.callee->routine;
  if (const auto* library = std::get_if<LibraryCall>(step.routine())) {
    size_t at = library->config.size() - dispatch.callee->config_sizes.size() * sizeof(int64_t);
    for (const Dim size : dispatch.callee->config_sizes) {
      unplaced.Note(Patch::Field::kConfig,
                    static_cast<int32_t>(std::exchange(at, at + sizeof(int64_t))), size);
    }
  }
  if (std::get_if<Collective>(step.routine()) != nullptr) {
    for (int i = 0; const Dim count : dispatch.callee->config_sizes)
      unplaced.Note(Patch::Field::kCount, i++, count);
  }
  step.sources = dispatch.sources;
  const VaryingWork work = WorkOf(dispatch, unit.plan);
  step.work = {static_cast<double>(unplaced.Note(Patch::Field::kFlops, 0, work.flops)),
               static_cast<double>(unplaced.Note(Patch::Field::kBytes, 0, work.bytes))};
  return unplaced;
}

}  // namespace subjit
