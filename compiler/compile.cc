// The table of passes, and the loop that runs them.

#include "compiler/compile.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "compiler/backend/backend.h"
#include "compiler/backend/expand_loops.h"
#include "compiler/cpu/backend.h"
#include "compiler/fusion/fuse.h"
#include "compiler/fusion/scores.h"
#include "compiler/gpu/backend.h"
#include "compiler/ir/size_recorder.h"
#include "compiler/ir/text.h"
#include "compiler/ir/verify.h"
#include "compiler/kernel/aliases.h"
#include "compiler/kernel/verify.h"
#include "compiler/lower/lower.h"
#include "compiler/transforms/attention.h"
#include "compiler/transforms/decompose.h"
#include "compiler/transforms/layout.h"
#include "compiler/transforms/split_reductions.h"
#include "compiler/transforms/split_scans.h"
#include "support/status.h"

namespace subjit {
namespace {

absl::Status LowerOps(Unit& unit) {
  ShardingReport report = {.describes = unit.is_inspected};
  SUBJIT_ASSIGN_OR_RETURN(unit.function,
                          Lower(*unit.subgraph, unit.signature, unit.options.bake_shapes,
                                unit.options.custom_plans, &report));
  unit.result.program.sharding = report.digest;
  unit.result.shardings = std::move(report.values);
  return absl::OkStatus();
}

// Forced candidates take, in turn, the steps that only long rows get, so that quick tests do.
absl::Status FindAttention(Unit& unit) {
  SUBJIT_ASSIGN_OR_RETURN(unit.function,
                          transforms::FindAttention(std::move(unit.function), *unit.target.machine,
                                                    {.searches = (unit.options.candidate & 1) != 0,
                                                     .splits = (unit.options.candidate & 2) != 0}));
  return absl::OkStatus();
}

absl::Status Decompose(Unit& unit) {
  SUBJIT_ASSIGN_OR_RETURN(unit.function,
                          transforms::Decompose(unit.function, unit.target.machine->top_k));
  return absl::OkStatus();
}

absl::Status FollowLayouts(Unit& unit) {
  SUBJIT_ASSIGN_OR_RETURN(unit.function, transforms::FollowLayouts(unit.function));
  return absl::OkStatus();
}

// Forced candidates split short scans too, so that quick tests do.
absl::Status SplitScans(Unit& unit) {
  constexpr SplitRule kAny = {INT64_MAX, 32, 16};
  const Machine& machine = *unit.target.machine;
  const bool forces = unit.options.candidate % 2 == 1;
  SUBJIT_ASSIGN_OR_RETURN(
      unit.function,
      transforms::SplitScans(std::move(unit.function), forces ? kAny : machine.split_row_scans,
                             forces ? kAny : machine.split_column_scans));
  return absl::OkStatus();
}

absl::Status SplitReductions(Unit& unit) {
  SUBJIT_ASSIGN_OR_RETURN(
      unit.function, transforms::SplitReductions(std::move(unit.function), *unit.target.machine));
  return absl::OkStatus();
}

// Only now is it known which values are scores.
absl::Status CheckSizes(const Unit& unit) {
  const std::vector<fusion::ScoreRole> roles = fusion::FindScoreRoles(unit.function);
  for (ir::Id id = 0; id < unit.function.size(); ++id) {
    if (roles[id] != fusion::ScoreRole::kNone && roles[id] != fusion::ScoreRole::kLines) continue;
    const ir::Instruction& instruction = unit.function[id];
    absl::Status status = ir::CheckSize(instruction.type);
    if (status.ok()) continue;
    if (unit.subgraph == nullptr || instruction.source < 0) return status;
    return Annotate(status, DescribeNode(*unit.subgraph, unit.subgraph->nodes[instruction.source]));
  }
  return absl::OkStatus();
}

absl::Status Fuse(Unit& unit) {
  SUBJIT_RETURN_IF_ERROR(CheckSizes(unit));
  for (const ir::Id id : unit.function.outputs) unit.outputs.push_back(unit.function[id].type);
  std::vector<fusion::Declined> declined;
  SUBJIT_ASSIGN_OR_RETURN(unit.plan,
                          fusion::Fuse(std::move(unit.function), unit.notes ? &declined : nullptr));
  for (const auto& [root, kernel, reason] : declined) {
    absl::StrAppend(unit.notes, "%", root, " is not fused with %", kernel, ": ", reason, "\n");
  }
  return absl::OkStatus();
}

absl::Status UpdateInPlace(Unit& unit) {
  kernel::UpdateInPlace(unit.plan, [&](int argument) {
    return unit.signature.empty() || unit.signature[argument].strides.empty();
  });
  unit.result.program.aliases = unit.plan.aliases;
  return absl::OkStatus();
}

absl::Status FuseBody(Unit& body);
absl::Status RefineBody(Unit& body);

absl::Status PlanLoops(Unit& unit) { return ExpandLoops(unit, FuseBody, RefineBody); }

absl::Status PlaceBuffers(Unit& unit) {
  Assemble(unit.plan, std::move(unit.steps), unit.outputs, unit.result.program);
  return absl::OkStatus();
}

// What a pass leaves.
enum class Level : uint8_t { kFunction, kPlan, kSteps, kProgram };

struct Pass {
  const char* name;
  Level level;
  PassFunction run;
};
constexpr PassFunction kOfBackend = nullptr;

constexpr auto kPasses = std::to_array<Pass>({
    {"lower", Level::kFunction, LowerOps},
    // First, while each formula is as its op wrote it.
    {"attention", Level::kFunction, FindAttention},
    {"library-convolutions", Level::kFunction, kOfBackend},
    {"pad-channels", Level::kFunction, kOfBackend},
    // Convolutions and short sorts become views, dots and reductions, like any others to later
    // passes.
    {"decompose", Level::kFunction, Decompose},
    // On Dots alone, since a convolution's padding and windows are now a Pad and a view.
    {"integer-products", Level::kFunction, kOfBackend},
    {"split-k", Level::kFunction, kOfBackend},
    {"split-scans", Level::kFunction, SplitScans},
    // From here on, a value's last axis is the contiguous one wherever that can be arranged.
    {"layout", Level::kFunction, FollowLayouts},
    // Before fusion, which would otherwise tie the consumers of a long reduction to its few rows.
    {"split-reductions", Level::kFunction, SplitReductions},

    {"fuse", Level::kPlan, Fuse},
    {"align", Level::kPlan, kOfBackend},
    {"merge-passes", Level::kPlan, kOfBackend},
    {"quantized-dots", Level::kPlan, kOfBackend},
    {"prologues", Level::kPlan, kOfBackend},
    // After fusion, which has turned the views of a product's operands into strides.
    {"pad-rows", Level::kPlan, kOfBackend},
    {"library-products", Level::kPlan, kOfBackend},
    {"pack-weights", Level::kPlan, kOfBackend},
    {"order-axes", Level::kPlan, kOfBackend},
    {"fuse-gates", Level::kPlan, kOfBackend},
    {"fuse-siblings", Level::kPlan, kOfBackend},
    {"interleave", Level::kPlan, kOfBackend},
    {"fuse-gemvs", Level::kPlan, kOfBackend},
    // Late, since it depends on the order of dispatches.
    {"in-place", Level::kPlan, UpdateInPlace},
    // After that has dropped the copies that scatters start with.
    {"side-by-side", Level::kPlan, kOfBackend},
    // Each loop's body goes by itself through the passes before "in-place".
    {"loops", Level::kPlan, PlanLoops},

    {"schedule", Level::kSteps, kOfBackend},
    // Scheduling adds buffers, such as packed weights, so places are given last.
    {"assemble", Level::kProgram, PlaceBuffers},
});

PassFunction FunctionOf(const Pass& pass, const Target& target) {
  if (pass.run != kOfBackend) return pass.run;
  return (target.is_gpu() ? gpu::TheBackend() : cpu::TheBackend()).FindPass(pass.name);
}

std::string Dump(const Unit& unit, Level level) {
  if (level == Level::kFunction) return ir::ToString(unit.function);
  if (level == Level::kPlan) return ToString(unit.plan);
  if (level == Level::kProgram) return ToString(unit.result.program);
  std::string text;
  for (int kernel = 0; kernel < unit.result.program.kernels.size(); ++kernel) {
    absl::StrAppend(&text, "kernel ", kernel, ": ", unit.result.code->Ir(kernel));
  }
  return text;
}

absl::Status Verify(const Unit& unit, Level level) {
  if (level == Level::kFunction) return ir::Verify(unit.function);
  if (level == Level::kPlan) return Verify(unit.plan);
  return level == Level::kProgram ? Verify(unit.result.program) : absl::OkStatus();
}

absl::Status RunInspected(const Pass& pass, PassFunction run, Unit& unit, Inspection& inspection) {
  const bool dumps = inspection.dump_after == pass.name || inspection.dump_after == "all";
  std::string notes;
  unit.notes = dumps ? &notes : nullptr;
  const auto start = std::chrono::steady_clock::now();
  const absl::Status status = run(unit);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  unit.notes = nullptr;
  SUBJIT_RETURN_IF_ERROR(status);
  if (const absl::Status verdict = Verify(unit, pass.level); !verdict.ok()) {
    return Internal("the pass ", pass.name, " left invalid IR: ", verdict.message(), "\n",
                    Dump(unit, pass.level));
  }
  if (inspection.times) {
    absl::StrAppendFormat(&inspection.text, "%-21s%8.3f ms\n", pass.name, time.count());
  }
  if (dumps)
    absl::StrAppend(&inspection.text, "after ", pass.name, ":\n", Dump(unit, pass.level), notes);
  return absl::OkStatus();
}

absl::Status Run(std::span<const Pass> passes, Unit& unit, Inspection* inspection) {
  for (const Pass& pass : passes) {
    const PassFunction run = FunctionOf(pass, unit.target);
    if (run == nullptr) continue;
    SUBJIT_RETURN_IF_ERROR(inspection ? RunInspected(pass, run, unit, *inspection) : run(unit));
  }
  return absl::OkStatus();
}

// The passes after one, and before another.
std::span<const Pass> Between(std::string_view after, std::string_view before) {
  return {std::ranges::find(kPasses, after, &Pass::name) + 1,
          std::ranges::find(kPasses, before, &Pass::name)};
}

Target AllowedBy(const CompileOptions& options, Target target) {
  if (!options.matrix_units) target.matrix = MatrixInstruction::kNone;
  return target;
}

absl::Status FuseBody(Unit& body) { return Run(Between("lower", "align"), body, nullptr); }
absl::Status RefineBody(Unit& body) { return Run(Between("fuse", "in-place"), body, nullptr); }

}  // namespace

absl::Status CheckPassName(const Target& target, std::string_view dump_after) {
  std::string names;
  for (const Pass& pass : kPasses) {
    if (FunctionOf(pass, target) == nullptr) continue;
    if (dump_after == pass.name) return absl::OkStatus();
    absl::StrAppend(&names, pass.name, ", ");
  }
  if (dump_after.empty() || dump_after == "all") return absl::OkStatus();
  return InvalidArgument("there is no pass \"", absl::CHexEscape(std::string(dump_after)),
                         "\" for ", target.arch, "; expected ", names, "or all");
}

absl::StatusOr<Compilation> Compile(const Graph& subgraph, const Signature& signature,
                                    const Target& target, const CompileOptions& options,
                                    Inspection* inspection) {
  SizeRecorder sizes;  // NOLINT(misc-const-correctness): Dims reach it by themselves.
  const Target allowed = AllowedBy(options, target);
  Unit unit = {allowed, signature, options, &subgraph};
  unit.is_inspected = inspection != nullptr;
  SUBJIT_RETURN_IF_ERROR(Run(kPasses, unit, inspection));
  return std::move(unit.result);
}

absl::StatusOr<Compilation> Compile(ir::Function function, const Signature& signature,
                                    const Target& target, const CompileOptions& options,
                                    Inspection* inspection) {
  const Target allowed = AllowedBy(options, target);
  Unit unit = {allowed, signature, options, nullptr, std::move(function)};
  SUBJIT_RETURN_IF_ERROR(Run(std::span(kPasses).subspan(1), unit, inspection));
  return std::move(unit.result);
}

absl::StatusOr<std::string> RunPass(std::string_view name, ir::Function function,
                                    const Target& target, const CompileOptions& options) {
  const auto* const pass = std::ranges::find(kPasses.begin() + 1, kPasses.end(), name, &Pass::name);
  if (pass == kPasses.end() || FunctionOf(*pass, target) == nullptr) {
    return InvalidArgument("the pass ", std::string(name), " cannot run on primitives for ",
                           target.arch);
  }
  const auto* const first = std::min(pass, std::ranges::find(kPasses, Level::kPlan, &Pass::level));
  const Signature signature;
  Unit unit = {target, signature, options, nullptr, std::move(function)};
  Inspection inspection = {.dump_after = pass->name};
  SUBJIT_RETURN_IF_ERROR(Run({first, pass + 1}, unit, &inspection));
  return inspection.text.substr(inspection.text.find('\n') + 1);
}

std::optional<Libraries> FewerLibraries(const Program& program) {
  std::optional<Libraries> fewer;
  for (const Step& step : program.steps) {
    if (const auto* library = std::get_if<LibraryCall>(step.routine())) {
      fewer = std::max(fewer.value_or(Libraries::kNone), library->fallback);
    }
  }
  return fewer;
}

}  // namespace subjit
