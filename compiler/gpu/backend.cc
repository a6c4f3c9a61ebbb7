#include "compiler/gpu/backend.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/backend/scheduled.h"
#include "compiler/gpu/custom_kernels.h"
#include "compiler/gpu/emit/source.h"
#include "compiler/gpu/libraries/libraries.h"
#include "compiler/gpu/passes/passes.h"
#include "compiler/gpu/rtc/assembly.h"
#include "compiler/gpu/rtc/rtc.h"
#include "compiler/gpu/schedule/candidates.h"
#include "compiler/gpu/schedule/contraction.h"
#include "compiler/gpu/schedule/gemv.h"
#include "compiler/gpu/schedule/schedulers.h"
#include "compiler/kernel/copies.h"
#include "compiler/kernel/gemm.h"
#include "compiler/transforms/integer_products.h"
#include "compiler/transforms/pad_channels.h"
#include "compiler/transforms/split_dots.h"

namespace subjit::gpu {
namespace {

class Kernels final : public ScheduledKernels<Schedule> {
 public:
  // Each thread does all of its own index arithmetic, which shared parameters shorten.
  explicit Kernels(const Target& target) : ScheduledKernels(target, /*share_parameters=*/true) {}

  absl::StatusOr<std::string> Source(int kernel) const override {
    return EmitSource(target(), Named({&kernel, 1}));
  }

  absl::StatusOr<std::string> Assembly(int kernel) const override {
    return AssemblyOf(target(), EmitSource(target(), Named({&kernel, 1})));
  }

 private:
  // Calls of hiprtc take turns, and starting one costs as much as several kernels.
  int ModuleCount(int kernels) const override {
    return std::min(kernels, target().platform == Platform::kHip ? 1 : AvailableCores());
  }

  absl::StatusOr<std::string> Image(std::span<const int> kernels) const override {
    return CompileSource(target(), EmitSource(target(), Named(kernels)));
  }
};

bool MayCall(Libraries needed, const Unit& unit) {
  return unit.target.platform == Platform::kCuda && unit.options.libraries >= needed;
}

absl::Status CallConvolutions(Unit& unit) {
  if (!MayCall(Libraries::kAll, unit)) return absl::OkStatus();
  SUBJIT_ASSIGN_OR_RETURN(unit.function,
                          UseLibraryConvolutions(unit.target, std::move(unit.function)));
  return absl::OkStatus();
}

absl::Status TakeOutScales(Unit& unit) {
  const MatrixInstruction matrix = unit.target.matrix;
  ir::Function& function = unit.function;
  if (matrix == MatrixInstruction::kNone) {
    SUBJIT_ASSIGN_OR_RETURN(function, transforms::MultiplyInFloats(std::move(function)));
    return absl::OkStatus();
  }
  const auto signs = IsMfma(matrix) ? transforms::ByteSigns::kSigned : transforms::ByteSigns::kAny;
  SUBJIT_ASSIGN_OR_RETURN(function, transforms::MultiplyInBytes(std::move(function), signs));
  SUBJIT_ASSIGN_OR_RETURN(function, transforms::MultiplyInHalves(std::move(function)));
  return absl::OkStatus();
}

// A tuner may cut a sum otherwise, if its tiles alone do not fill the GPU.
int64_t TunedParts(const transforms::GemmShape& shape, int64_t guess, Unit& unit) {
  constexpr int64_t kShortestPart = 256;
  constexpr int64_t kLargeTile = 128 * 128;
  const auto [dtype, batch, m, n, k, is_quantized, source] = shape;
  if (!IsTuned(unit) || !IsFloat(dtype) || is_quantized || std::min(m, n) <= kMostGemvRows ||
      Dim(batch) * m * n > kLargeTile * unit.target.machine->compute_units) {
    return guess;
  }
  std::vector<int64_t> legal = {1, 2, 4, 8};
  std::erase_if(legal, [&](int64_t parts) { return parts > 1 && shape.k / parts < kShortestPart; });
  return Decide(
      {Digest::Of(dtype, batch, m, n, k), /*changes_plan=*/true}, {&shape.source, 1},
      [&](kernel::Choices& choices) { return choices.Among(guess, legal); },
      [](int64_t parts) { return absl::StrCat("the sum in ", parts, " parts"); }, unit);
}

// Every fourth forced candidate cuts short sums too, so that quick tests do.
absl::Status SplitK(Unit& unit) {
  constexpr int64_t kManyColumns = 256;  // Clusters of a packed product then share the sum.
  const Target& target = unit.target;
  const auto guess = [&](const transforms::GemmShape& shape, bool is_matrix) -> int64_t {
    const auto [dtype, batch, m, n, k, is_quantized, source] = shape;
    if (unit.options.candidate % 4 == 3) return std::min<int64_t>(k / 8, 3);
    if (is_quantized && IsNarrowFloat(dtype) && target.largest_cluster > 1 && n >= kManyColumns)
      return 1;
    const bool is_gemv = std::min(m, n) <= kMostGemvRows;
    if (is_matrix && is_gemv && batch == 1 &&
        std::max(m, n) >= 8 * target.machine->blocks_that_fill()) {
      return 1;
    }
    if (is_matrix && MayCall(Libraries::kProducts, unit) &&
        LibraryIsFaster(target, {dtype, batch, m, n, k})) {
      return 1;
    }
    if (!IsNarrowFloat(dtype) || target.matrix == MatrixInstruction::kNone)
      return transforms::PartsThatFill(shape, *target.machine);
    return is_gemv && k < 1 << 14 ? 1 : BestPartsOfSum(target, {batch, m, n, k});
  };
  const auto choose = [&](const transforms::GemmShape& shape, bool is_matrix) {
    return TunedParts(shape, guess(shape, is_matrix), unit);
  };
  SUBJIT_ASSIGN_OR_RETURN(unit.function, transforms::SplitDots(std::move(unit.function), choose));
  return absl::OkStatus();
}

absl::Status Align(Unit& unit) {
  HandleUnalignedArguments(unit.signature, unit.plan);
  return absl::OkStatus();
}

// Forced candidates merge short runs, so that quick tests do.
absl::Status SortInPasses(Unit& unit) {
  AddMergePasses(unit.options.candidate % 2 == 1 ? kSmallestSortTile : kLargestSortTile, unit.plan);
  return absl::OkStatus();
}

// Every fifth forced candidate widens weights for few rows too, so that quick tests do.
absl::Status PrepareDots(Unit& unit) {
  // Where widening took over on an H200, with each instruction.
  const int64_t most_rows = unit.target.matrix == MatrixInstruction::kWgmma ? 512 : 256;
  PrepareQuantizedDots(unit.target, unit.options.candidate % 5 == 4 ? 0 : most_rows, unit.plan);
  return absl::OkStatus();
}

// Each tile evaluates a prologue anew, so it stays only where that costs less than a launch, or
// where it keeps weights in bytes. Matrix units are fed by copies that cannot compute.
absl::Status PlacePrologues(Unit& unit) {
  constexpr int64_t kMostTermsPerThread = 128;
  MaterializePrologues(unit.plan, [&](const kernel::Dispatch& dispatch, int side) {
    const kernel::Kernel& kernel = dispatch.kernel;
    const kernel::NodeId operand = kernel[FindDot(kernel)].operands[side];
    if (!RunsOnce(dispatch, unit.plan) &&
        kByteFactors.contains(kernel[LargestLoad(kernel, operand)].dtype) &&
        (!SuitsMatrixUnits(unit.target, kernel) || IsGemv(unit.target, kernel) ||
         !IsTiled(kernel))) {
      return true;
    }
    if (IsConstant(dispatch, operand, unit.plan)) return false;
    return BucketedCount(kernel, {0, kernel.rank()}) <=
               kMostTermsPerThread * unit.target.machine->threads_that_fill() &&
           !SuitsMatrixUnits(unit.target, kernel);
  });
  return absl::OkStatus();
}

// A copy that is made in every run must serve much work. Forced candidates make all, so that quick
// tests do.
int64_t ProductsThatPayForACopy(const Unit& unit) {
  return unit.options.candidate > 0 ? 0 : 128 * unit.target.machine->threads_that_fill();
}

absl::Status PadImages(Unit& unit) {
  if (unit.target.matrix == MatrixInstruction::kNone) return absl::OkStatus();
  SUBJIT_ASSIGN_OR_RETURN(
      unit.function,
      transforms::PadChannels(std::move(unit.function), 32 * ProductsThatPayForACopy(unit)));
  return absl::OkStatus();
}

absl::Status PadOperands(Unit& unit) {
  PadRows(unit.target, unit.options.candidate > 0 ? 2 : 64, 16 * ProductsThatPayForACopy(unit),
          unit.plan);
  return absl::OkStatus();
}

absl::Status Pack(Unit& unit) {
  PackWeights(unit.target, ProductsThatPayForACopy(unit), unit.plan);
  return absl::OkStatus();
}

absl::Status CallProducts(Unit& unit) {
  const auto calls = [&](const kernel::Dispatch& dispatch, bool guess) {
    if (!IsTuned(unit)) return guess;
    return Decide(
        {Digest::Of(std::string_view("library"), SiteOf(dispatch, unit.plan)),
         /*changes_plan=*/true},
        dispatch.sources, [&](kernel::Choices& choices) { return choices.Either(guess); },
        [](bool is_called) { return is_called ? "cuBLASLt" : "a generated kernel"; }, unit);
  };
  if (MayCall(Libraries::kProducts, unit)) UseLibraryProducts(unit.target, calls, unit.plan);
  return absl::OkStatus();
}

// A gated GEMM cannot take the smallest tile, so it must fill the GPU with larger ones. Forced
// candidates merge all, so that quick tests do.
absl::Status MergeGates(Unit& unit) {
  const int64_t fewest = unit.target.machine->blocks_that_fill() * 64 * 64;
  FuseGates(unit.target, unit.options.candidate > 0 ? 0 : fewest, unit.plan);
  return absl::OkStatus();
}

// A tensor of under a quarter of the L2 cache is still there when a second kernel reads it. Forced
// candidates join smaller ones too, or no quick test would reach that schedule.
absl::Status Interleave(Unit& unit) {
  const int64_t large = std::bit_floor<uint64_t>(unit.target.machine->l2_bytes / 4);
  InterleaveReductions(unit.target, unit.options.candidate > 0 ? 0 : large, unit.plan);
  return absl::OkStatus();
}

// Gives a kernel that uses rows of sequences its loop's counter. Returns Scheduled::advances.
Dims BindCounter(kernel::Dispatch& dispatch, const kernel::Plan& plan) {
  Dims advances(dispatch.buffers.size(), 0);
  const kernel::PlanLoop* loop = nullptr;
  for (size_t slot = 0; slot < advances.size(); ++slot) {
    const kernel::PlanBuffer& buffer = plan.buffers[dispatch.buffers[slot]];
    if (buffer.role != kernel::PlanBuffer::Role::kSlice ||
        buffer.slice.slicing != kernel::Slicing::kRow) {
      continue;
    }
    advances[slot] = FloorDiv(buffer.slice.stride, SizeOf(dispatch.kernel.buffers[slot].dtype));
    loop = &plan.loops[buffer.slice.loop];
  }
  if (loop == nullptr) return {};
  dispatch.buffers.push_back(loop->counter);
  dispatch.kernel.buffers.push_back({.dtype = DType::kInt32});
  return advances;
}

// The instruction that a kernel multiplies with, if it has one.
std::optional<Probe> ProbeFor(const kernel::Kernel& kernel, const Schedule& schedule) {
  const auto* attention = std::get_if<Attention>(&schedule.strategy);
  if (!std::holds_alternative<MatrixTiling>(schedule.strategy) &&
      !std::holds_alternative<PackedTiling>(schedule.strategy) &&
      (attention == nullptr || attention->unit == Attention::Unit::kLanes)) {
    return std::nullopt;
  }
  const auto& operands = kernel[FindDot(kernel)].operands;
  return Probe{kernel[operands[0]].dtype, kernel[operands[1]].dtype};
}

// After the kernels of the steps, so that those keep their numbers.
void AddProbes(std::span<const Probe> probes, Kernels& kernels, Unit& unit) {
  std::vector<int>& positions = unit.result.program.probes;
  for (const Probe& probe : probes) {
    const int position =
        kernels.AddKernel({.kernel = {.buffers = {{.dtype = DType::kInt32, .written = true}}},
                           .schedule = {.strategy = probe, .threads = unit.target.wave_size}},
                          unit);
    if (std::ranges::count(positions, position) == 0) positions.push_back(position);
  }
}

absl::Status SchedulePlan(Unit& unit) {
  auto kernels = std::make_unique<Kernels>(unit.target);
  std::vector<CustomStep> custom;
  std::vector<Probe> probes;
  unit.steps.reserve(unit.plan.dispatches.size());  // `custom` points into it.
  for (kernel::Dispatch& dispatch : std::exchange(unit.plan.dispatches, {})) {
    if (dispatch.callee != nullptr) {
      Step& step = AddStep(dispatch, unit).step;
      if (std::holds_alternative<CustomCall>(dispatch.callee->routine))
        custom.push_back({dispatch.callee, &step});
      continue;
    }
    Config config = ChooseCandidate(
        dispatch, unit,
        [&](int limit) { return Candidates(unit.target, dispatch, unit.plan, limit); },
        [&](kernel::Choices& choices) {
          return ChooseConfig(unit.target, dispatch, unit.plan, choices);
        });
    const kernel::VaryingGeometry geometry = Apply(config, dispatch.kernel);
    if (const auto probe = ProbeFor(dispatch.kernel, config.schedule)) probes.push_back(*probe);
    Dims advances = BindCounter(dispatch, unit.plan);
    kernels->Add(std::move(dispatch), std::move(config.schedule), geometry, unit,
                 std::move(advances));
  }
  // NVIDIA's instructions have run on its cards.
  if (unit.target.platform == Platform::kHip) AddProbes(probes, *kernels, unit);
  unit.result.code =
      AddCustomKernels(unit.target, custom, std::move(kernels), unit.result.program.kernels);
  return absl::OkStatus();
}

template <void (*kRewrite)(const Target&, kernel::Plan&)>
absl::Status OverPlan(Unit& unit) {
  kRewrite(unit.target, unit.plan);
  return absl::OkStatus();
}

using Row = std::pair<std::string_view, PassFunction>;
constexpr auto kPasses = std::to_array<Row>({
    {"library-convolutions", CallConvolutions},
    {"pad-channels", PadImages},
    {"integer-products", TakeOutScales},
    {"split-k", SplitK},
    {"align", Align},
    {"merge-passes", SortInPasses},
    {"quantized-dots", PrepareDots},
    {"prologues", PlacePrologues},
    {"pad-rows", PadOperands},
    {"library-products", CallProducts},
    {"pack-weights", Pack},
    {"order-axes", OverPlan<OrderAxes>},
    {"fuse-gates", MergeGates},
    {"fuse-siblings", OverPlan<FuseSiblings>},
    {"interleave", Interleave},
    {"fuse-gemvs", OverPlan<FuseGemvs>},
    {"side-by-side", OverPlan<JoinSmallKernels>},
    {"schedule", SchedulePlan},
});

class GpuBackend final : public Backend {
  PassFunction FindPass(std::string_view name) const override {
    const auto* const row = std::ranges::find(kPasses, name, &Row::first);
    return row == kPasses.end() ? nullptr : row->second;
  }
};

}  // namespace

const Backend& TheBackend() {
  static const Backend* const kBackend = new GpuBackend;
  return *kBackend;
}

}  // namespace subjit::gpu
