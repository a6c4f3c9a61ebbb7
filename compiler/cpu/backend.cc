#include "compiler/cpu/backend.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "compiler/backend/scheduled.h"
#include "compiler/cpu/emit/object.h"
#include "compiler/cpu/passes/quantized_dots.h"
#include "compiler/cpu/schedule/candidates.h"
#include "compiler/kernel/copies.h"
#include "compiler/transforms/integer_products.h"

namespace subjit::cpu {
namespace {

class Kernels final : public ScheduledKernels<Schedule> {
 public:
  // Index arithmetic is done outside the loops, so sharing parameters would save nothing.
  explicit Kernels(const Target& target) : ScheduledKernels(target, /*share_parameters=*/false) {}

  absl::StatusOr<std::string> Source(int kernel) const override {
    return EmitSource(target(), Named({&kernel, 1}));
  }

  absl::StatusOr<std::string> Assembly(int kernel) const override {
    return EmitAssembly(target(), Named({&kernel, 1}));
  }

 private:
  // Setting LLVM up for a module costs a third of a small kernel, but large modules would keep
  // one core busy after the others, and stay cached for the sake of one kernel.
  int ModuleCount(int kernels) const override {
    constexpr int kMostPerModule = 8;
    const int cores = AvailableCores();
    return std::min(kernels, (kernels / (kMostPerModule * cores) + 1) * cores);
  }

  absl::StatusOr<std::string> Image(std::span<const int> kernels) const override {
    return EmitObject(target(), Named(kernels));
  }
};

absl::Status MultiplyInBytes(Unit& unit) {
  const transforms::ByteSigns signs =
      IsArm(unit.target.isa) ? transforms::ByteSigns::kSigned : transforms::ByteSigns::kMixed;
  SUBJIT_ASSIGN_OR_RETURN(unit.function,
                          transforms::MultiplyInBytes(std::move(unit.function), signs));
  return absl::OkStatus();
}

absl::Status PrepareDots(Unit& unit) {
  PrepareQuantizedDots(unit.target, unit.plan);
  return absl::OkStatus();
}

absl::Status PlacePrologues(Unit& unit) {
  MaterializePrologues(unit.plan, [&](const kernel::Dispatch& dispatch, int side) {
    return PacksOperand(unit.target, dispatch, side, unit.plan);
  });
  return absl::OkStatus();
}

void ScheduleDispatch(kernel::Dispatch dispatch, Kernels& kernels, Unit& unit) {
  const Config config = ChooseCandidate(
      dispatch, unit,
      [&](int limit) { return Candidates(unit.target, dispatch, unit.plan, limit); },
      [&](kernel::Choices& choices) {
        return ChooseConfig(unit.target, dispatch, unit.plan, choices);
      });
  Applied applied = Apply(unit.target, config, dispatch, unit.plan);
  for (kernel::Dispatch& copy : applied.copies) ScheduleDispatch(std::move(copy), kernels, unit);
  kernels.Add(std::move(dispatch), std::move(applied.schedule), config.geometry, unit);
}

absl::Status SchedulePlan(Unit& unit) {
  auto kernels = std::make_unique<Kernels>(unit.target);
  for (kernel::Dispatch& dispatch : std::exchange(unit.plan.dispatches, {})) {
    if (dispatch.callee != nullptr) {
      AddStep(dispatch, unit);
    } else {
      ScheduleDispatch(std::move(dispatch), *kernels, unit);
    }
  }
  unit.result.code = std::move(kernels);
  return absl::OkStatus();
}

class CpuBackend final : public Backend {
  PassFunction FindPass(std::string_view name) const override {
    if (name == "integer-products") return MultiplyInBytes;
    if (name == "quantized-dots") return PrepareDots;
    if (name == "prologues") return PlacePrologues;
    return name == "schedule" ? SchedulePlan : nullptr;
  }
};

}  // namespace

const Backend& TheBackend() {
  static const Backend* const kBackend = new CpuBackend;
  return *kBackend;
}

}  // namespace subjit::cpu
