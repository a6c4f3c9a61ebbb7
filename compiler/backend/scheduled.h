// What the back ends share of the pass "schedule": choosing among a dispatch's candidates, and
// keying the distinct kernels that result. `Schedule` is a back end's own type.

#ifndef SUBJIT_COMPILER_BACKEND_SCHEDULED_H_
#define SUBJIT_COMPILER_BACKEND_SCHEDULED_H_

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "compiler/backend/backend.h"
#include "compiler/backend/decide.h"
#include "compiler/kernel/choices.h"
#include "compiler/kernel/parameters.h"
#include "support/parallel.h"
#include "support/status.h"

namespace subjit {

// Takes the candidate that the options name. candidates(limit) lists them, the best guess first,
// and choose(choices) gives one.
template <typename Candidates, typename Choose>
auto ChooseCandidate(const kernel::Dispatch& dispatch, Unit& unit, Candidates candidates,
                     Choose choose) {
  if (IsTuned(unit) && !RunsOnce(dispatch, unit.plan)) {
    const auto describe = [](const auto& config) { return ToString(config); };
    return Decide({SiteOf(dispatch, unit.plan)}, dispatch.sources, choose, describe, unit);
  }
  const bool needs_all = unit.options.candidate > 0 || unit.notes != nullptr;
  auto configs = candidates(needs_all ? kernel::kEveryCandidate : 1);
  const size_t chosen = unit.options.candidate % configs.size();
  if (unit.notes != nullptr) {
    absl::StrAppend(unit.notes, "candidate ", chosen, " of ", configs.size(), ": ",
                    ToString(configs[chosen]), "\n");
  }
  return std::move(configs[chosen]);
}

// Appends a step with the dispatch's buffers, sources and work, and with its routine if it has one.
UnplacedStep& AddStep(const kernel::Dispatch& dispatch, Unit& unit);

template <typename Schedule>
class ScheduledKernels : public KernelSet {
 public:
  // With `share_parameters`, a kernel's equal sizes become one parameter (parameters.h).
  ScheduledKernels(Target target, bool share_parameters)
      : target_(std::move(target)), share_parameters_(share_parameters) {}

  // Appends a step, and the kernel's key unless the program has it. Dims in `schedule` may vary.
  void Add(kernel::Dispatch dispatch, Schedule schedule, kernel::VaryingGeometry geometry,
           Unit& unit, Dims advances = {}) {
    UnplacedStep& unplaced = AddStep(dispatch, unit);
    kernel::Scheduled<Schedule> code = {std::move(dispatch.kernel), std::move(dispatch.parts),
                                        std::move(schedule), std::move(advances)};
    kernel::ParameterTable table(share_parameters_);
    table.Extract(code);
    std::vector<int64_t> parameters;
    for (const Dim size : std::move(table).values()) {
      parameters.push_back(
          unplaced.Note(Patch::Field::kParameter, static_cast<int32_t>(parameters.size()), size));
    }
    code.parameter_count = static_cast<int>(parameters.size());

    unplaced.step.action =
        KernelLaunch{AddKernel(std::move(code), unit),
                     std::move(parameters),
                     {unplaced.Note(Patch::Field::kUnits, 0, geometry.units), geometry.group,
                      unplaced.Note(Patch::Field::kScratchBytes, 0, geometry.scratch_bytes)}};
  }

  // Its position among the program's kernels.
  int AddKernel(kernel::Scheduled<Schedule> code, Unit& unit) {
    const auto [entry, is_new] = positions_.try_emplace(Encode(code), keys_.size());
    if (is_new) {
      keys_.push_back(Digest::Of(CompilerFingerprint(), target_, entry->first));
      unit.result.program.kernels.push_back(keys_.back());
      kernels_.push_back(std::move(code));
    }
    return entry->second;
  }

  absl::StatusOr<std::vector<Module>> Generate(std::span<const int> kernels) const final {
    std::vector<std::vector<int>> batches(ModuleCount(static_cast<int>(kernels.size())));
    for (int i = 0; i < kernels.size(); ++i) batches[i % batches.size()].push_back(kernels[i]);
    std::vector<absl::StatusOr<std::string>> images(batches.size());
    RunInParallel(static_cast<int>(batches.size()), [&](int i) { images[i] = Image(batches[i]); });

    std::vector<Module> modules(batches.size());
    for (int i = 0; i < batches.size(); ++i) {
      SUBJIT_ASSIGN_OR_RETURN(modules[i].image, std::move(images[i]));
      for (int kernel : batches[i]) modules[i].kernels.push_back(keys_[kernel]);
    }
    return modules;
  }

  std::string Summary(int kernel) const final {
    return absl::StrCat(Name(kernels_[kernel].kernel.kind), ": ",
                        ToString(kernels_[kernel].schedule));
  }

  std::string Ir(int kernel) const final {
    return ToString(kernels_[kernel].kernel, kernels_[kernel].parts);
  }

 protected:
  virtual int ModuleCount(int kernels) const = 0;
  virtual absl::StatusOr<std::string> Image(std::span<const int> kernels) const = 0;

  const Target& target() const { return target_; }

  std::vector<kernel::Named<Schedule>> Named(std::span<const int> kernels) const {
    std::vector<kernel::Named<Schedule>> named;
    for (int kernel : kernels) named.push_back({KernelSymbol(keys_[kernel]), &kernels_[kernel]});
    return named;
  }

 private:
  Target target_;
  bool share_parameters_;
  std::vector<kernel::Scheduled<Schedule>> kernels_;
  std::vector<Digest> keys_;
  absl::flat_hash_map<std::string, int> positions_;
};

}  // namespace subjit

#endif  // SUBJIT_COMPILER_BACKEND_SCHEDULED_H_
