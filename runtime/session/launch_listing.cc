#include "runtime/session/launch_listing.h"

#include <set>
#include <variant>

#include "absl/strings/str_split.h"
#include "compiler/compile.h"
#include "runtime/report/fused_nodes.h"
#include "runtime/report/text.h"
#include "support/status.h"

namespace subjit {
namespace {

using report::Counted;

std::string Describe(const KernelSet& code, const Step& step) {
  if (const KernelLaunch* const launch = step.launch()) {
    return launch->custom ? ToString(CustomCall{.plan = *launch->custom})
                          : code.Summary(launch->kernel);
  }
  const bool is_custom = std::holds_alternative<CustomCall>(*step.routine());
  return is_custom ? "a custom op's host function" : ToString(*step.routine());
}

}  // namespace

void AppendIndented(std::string& text, int spaces, const std::string& lines) {
  for (const absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty()))
    absl::StrAppend(&text, std::string(spaces, ' '), line, "\n");
}

LaunchListing::LaunchListing(const LaunchOp& op, const ExplainOptions& detail,
                             report::Explanation& explanation, std::string& text)
    : op_(op),
      detail_(detail),
      explanation_(explanation),
      node_(explanation.nodes.back()),
      text_(text) {
  node_.body = &op.compiled_body();
  node_.node_count = std::ssize(op.body().nodes);
  if (!detail.ops_by_name) return;
  std::set<std::string> names;
  for (const GraphNode& node : op.body().nodes) names.insert(node.name);
  node_.node_count = std::ssize(names);
}

absl::StatusOr<std::vector<OutputType>> LaunchListing::Plan(std::span<const TensorView> arguments,
                                                            const Target& target,
                                                            const CallContext& context) {
  Inspection inspection = {detail_.dump_after, detail_.times};
  SUBJIT_ASSIGN_OR_RETURN(const Compilation compilation,
                          op_.Explain(arguments, target, context, &inspection));
  const Program& program = compilation.program;
  const Graph& body = op_.compiled_body();
  PrintTitle();
  for (size_t i = 0; i < arguments.size(); ++i) {
    Print(1, absl::StrCat("input \"", node_.inputs[i],
                          "\": ", FormatType(arguments[i].dtype, arguments[i].shape)));
  }
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    Print(1, absl::StrCat("output \"", body.values[body.outputs[i]].name,
                          "\": ", FormatType(program.outputs[i].dtype, program.outputs[i].shape)));
  }
  Print(1, absl::StrCat("for ", target.arch, ": ", Counted(std::ssize(program.kernels), "kernel"),
                        ", ", Counted(std::ssize(program.steps), "call"), " per run, ",
                        Counted(program.arena_bytes, "byte"), " of scratch memory"));
  if (program.sharding) PrintTraffic(program);
  Print(1, compilation.shardings);
  Print(1, inspection.text);
  SUBJIT_RETURN_IF_ERROR(PrintSteps(compilation, target));
  Record(compilation);
  return program.outputs;
}

void LaunchListing::Skip(const std::string& why) {
  node_.reason = why;
  PrintTitle();
  Print(1, "its kernels are not planned: " + why);
  for (const GraphNode& node : op_.body().nodes) PrintNode(op_.body(), node);
}

void LaunchListing::Print(int indent, const std::string& lines) {
  AppendIndented(text_, 4 * node_.depth + 2 * indent, lines);
}

void LaunchListing::PrintTitle() {
  Print(0, absl::StrCat("Launch \"", node_.name, "\": ", Counted(node_.node_count, "node"),
                        ", key ", op_.key().ToHex()));
}

void LaunchListing::PrintNode(const Graph& body, const GraphNode& node) {
  Print(2, report::OneLine(node.op_type + " " + report::Quoted(report::NameOf(body, node))));
}

void LaunchListing::PrintTraffic(const Program& program) {
  int64_t count = 0;
  int64_t bytes = 0;
  for (const Step& step : program.steps) {
    const auto* collective = std::get_if<Collective>(step.routine());
    if (collective == nullptr) continue;
    ++count;
    bytes += BytesOf(*collective);
  }
  Print(1, absl::StrCat(Counted(count, "collective"), " per run, of ", Counted(bytes, "byte")));
}

absl::Status LaunchListing::PrintSteps(const Compilation& compilation, const Target& target) {
  const Program& program = compilation.program;
  const KernelSet& code = *compilation.code;
  is_shown_.resize(program.kernels.size());
  for (const Derived& derived : program.derived) {
    for (const Step& step : derived.steps)
      SUBJIT_RETURN_IF_ERROR(PrintStep(code, step, ", once", target));
  }
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const StepLoop* const loop = program.LoopOf(i);
    const std::string when = loop ? ", " + Counted(loop->count.example, "time") : "";
    SUBJIT_RETURN_IF_ERROR(PrintStep(code, program.steps[i], when, target));
  }
  for (const int probe : program.probes)
    Print(1, absl::StrCat("kernel ", probe, ", once for a device: ", code.Summary(probe)));
  return absl::OkStatus();
}

// A kernel's IR and source are shown where it is first launched.
absl::Status LaunchListing::PrintStep(const KernelSet& code, const Step& step,
                                      const std::string& when, const Target& target) {
  const KernelLaunch* const launch = step.launch();
  Print(1, (launch != nullptr ? absl::StrCat("kernel ", launch->kernel, when, ": ") : "") +
               Describe(code, step));
  const Graph& body = op_.compiled_body();
  for (const int source : step.sources) PrintNode(body, body.nodes[source]);
  if (launch == nullptr || is_shown_[launch->kernel]) return absl::OkStatus();
  is_shown_[launch->kernel] = true;
  if (detail_.ir) Print(3, code.Ir(launch->kernel));
  if (detail_.source) {
    SUBJIT_ASSIGN_OR_RETURN(const std::string source, code.Source(launch->kernel));
    Print(3, source);
  }
  if (detail_.assembly) {
    SUBJIT_ASSIGN_OR_RETURN(const std::string assembly, code.Assembly(launch->kernel));
    if (target.is_gpu() && !launch->custom) {
      Print(3, absl::StrCat("; ", Counted(launch->geometry.group, "thread"), " a block, and ",
                            Counted(launch->geometry.scratch_bytes, "more byte"),
                            " of shared memory"));
    }
    Print(3, assembly);
  }
  return absl::OkStatus();
}

void LaunchListing::Record(const Compilation& compilation) {
  const Program& program = compilation.program;
  for (const Digest& key : program.kernels) explanation_.kernel_keys.insert(key.ToHex());
  std::set<int64_t> kept;  // The other derived buffers only lead to these.
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    const StepLoop* const loop = program.LoopOf(i);
    node_.steps.push_back({step.launch() ? absl::StrCat("kernel ", step.launch()->kernel) : "",
                           Describe(*compilation.code, step), step.sources, step.work,
                           loop != nullptr ? loop->count.example : 1});
    for (const auto [space, at] : step.buffers) {
      if (space == Location::Space::kDerived) kept.insert(at);
    }
  }
  for (const int64_t at : kept) node_.derived_bytes += program.derived[at].bytes;
  for (const Derived& derived : program.derived) node_.steps_run_once += std::ssize(derived.steps);
  node_.scratch_bytes = program.arena_bytes;
  for (const auto& [dtype, shape] : program.outputs)
    node_.output_bytes += ElementCount(shape) * SizeOf(dtype);
}

}  // namespace subjit
