#include "runtime/session/explain.h"

#include <utility>

#include "absl/strings/str_split.h"
#include "compiler/compile.h"
#include "compiler/lower/lower.h"
#include "passes/launch_node.h"
#include "runtime/session/shape_inference.h"
#include "support/status.h"

namespace subjit {
namespace {

std::string Counted(size_t count, const char* noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

class Explainer final : public ShapeInference {
 public:
  Explainer(Target target, const ExplainOptions& detail, const CallContext& context)
      : ShapeInference(context), target_(std::move(target)), detail_(detail) {}

  const std::string& text() const { return text_; }

 private:
  void Print(int indent, const std::string& lines) {
    for (const absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
      absl::StrAppend(&text_, std::string(4 * depth() + 2 * indent, ' '), line, "\n");
    }
  }

  void PrintTitle(const Executor::Step& step) {
    Print(0, absl::StrCat("Launch \"", step.node->name,
                          "\": ", Counted(step.op->body().nodes.size(), "node"), ", key ",
                          LaunchKey(*step.node).ToHex()));
  }

  void PrintNode(int indent, const Graph& graph, const GraphNode& node) {
    const bool goes_by_output = node.name.empty() && node.outputs[0] != kNoValue;
    Print(indent,
          absl::StrCat(node.op_type, " \"",
                       goes_by_output ? graph.values[node.outputs[0]].name : node.name, "\""));
  }

  // A kernel's IR and source are shown where it is first launched.
  absl::Status PrintStep(const Graph& body, const KernelSet& code, const Step& step,
                         const std::string& when, std::vector<bool>& is_shown) {
    const KernelLaunch* const launch = step.launch();
    if (launch == nullptr) {
      const bool is_custom = std::holds_alternative<CustomCall>(*step.routine());
      Print(1, is_custom ? "a custom op's host function" : ToString(*step.routine()));
    } else {
      Print(1, absl::StrCat("kernel ", launch->kernel, when, ": ",
                            launch->custom ? ToString(CustomCall{.plan = *launch->custom})
                                           : code.Summary(launch->kernel)));
    }
    for (const int source : step.sources) PrintNode(2, body, body.nodes[source]);
    if (launch == nullptr || is_shown[launch->kernel]) return absl::OkStatus();
    is_shown[launch->kernel] = true;
    if (detail_.ir) Print(3, code.Ir(launch->kernel));
    if (detail_.source) {
      SUBJIT_ASSIGN_OR_RETURN(const std::string source, code.Source(launch->kernel));
      Print(3, source);
    }
    if (detail_.assembly) {
      SUBJIT_ASSIGN_OR_RETURN(const std::string assembly, code.Assembly(launch->kernel));
      if (target_.is_gpu() && !launch->custom) {
        Print(3, absl::StrCat("; ", Counted(launch->geometry.group, "thread"), " a block, and ",
                              Counted(launch->geometry.scratch_bytes, "more byte"),
                              " of shared memory"));
      }
      Print(3, assembly);
    }
    return absl::OkStatus();
  }

  void PrintTraffic(const Program& program) {
    size_t count = 0;
    int64_t bytes = 0;
    for (const Step& step : program.steps) {
      const auto* collective = std::get_if<Collective>(step.routine());
      if (collective == nullptr) continue;
      ++count;
      bytes += BytesOf(*collective);
    }
    Print(1, absl::StrCat(Counted(count, "collective"), " per run, of ", Counted(bytes, "byte")));
  }

  absl::StatusOr<OutputTypes> OnLaunch(const Graph& graph, const Executor::Step& step,
                                       std::span<const TensorView> arguments) override {
    Inspection inspection = {detail_.dump_after, detail_.times};
    SUBJIT_ASSIGN_OR_RETURN(const Compilation compilation,
                            step.op->Explain(arguments, target_, context(), &inspection));
    const Program& program = compilation.program;
    const Graph& body = step.op->compiled_body();
    PrintTitle(step);
    for (size_t i = 0; i < arguments.size(); ++i) {
      Print(1, absl::StrCat("input \"", graph.values[step.inputs[i]].name,
                            "\": ", FormatType(arguments[i].dtype, arguments[i].shape)));
    }
    for (size_t i = 0; i < program.outputs.size(); ++i) {
      Print(1, absl::StrCat("output \"", body.values[body.outputs[i]].name, "\": ",
                            FormatType(program.outputs[i].dtype, program.outputs[i].shape)));
    }
    Print(1, absl::StrCat("for ", target_.arch, ": ", Counted(program.kernels.size(), "kernel"),
                          ", ", Counted(program.steps.size(), "call"), " per run, ",
                          Counted(program.arena_bytes, "byte"), " of scratch memory"));
    if (program.sharding) PrintTraffic(program);
    Print(1, compilation.shardings);
    Print(1, inspection.text);
    std::vector<bool> is_shown(program.kernels.size());
    for (const Derived& derived : program.derived) {
      for (const Step& call : derived.steps) {
        SUBJIT_RETURN_IF_ERROR(PrintStep(body, *compilation.code, call, ", once", is_shown));
      }
    }
    for (size_t i = 0; i < program.steps.size(); ++i) {
      const StepLoop* const loop = program.LoopOf(i);
      const std::string when = loop ? ", " + Counted(loop->count.example, "time") : "";
      SUBJIT_RETURN_IF_ERROR(PrintStep(body, *compilation.code, program.steps[i], when, is_shown));
    }
    for (const int probe : program.probes)
      Print(1, absl::StrCat("kernel ", probe,
                            ", once for a device: ", compilation.code->Summary(probe)));
    return program.outputs;
  }

  void OnSkippedLaunch(const Graph& /*graph*/, const Executor::Step& step,
                       const std::string& why) override {
    PrintTitle(step);
    Print(1, "its kernels are not planned: " + why);
    for (const GraphNode& node : step.op->body().nodes) PrintNode(2, step.op->body(), node);
  }

  void OnHostNode(const Graph& graph, const GraphNode& node) override {
    Print(0, absl::StrCat("On the host: ", DescribeNode(graph, node), ": ", HostReason(node)));
  }

  void OnBody(const std::string& name) override { Print(1, name + ":"); }

  const Target target_;
  const ExplainOptions detail_;
  std::string text_;
};

}  // namespace

absl::StatusOr<std::string> ExplainNodes(const Executor& executor,
                                         std::span<const TensorView> inputs, const Options& options,
                                         const ExplainOptions& detail, const CallContext& context) {
  SUBJIT_ASSIGN_OR_RETURN(Target target, TargetOf(options));
  SUBJIT_RETURN_IF_ERROR(CheckPassName(target, detail.dump_after));
  Explainer explainer(std::move(target), detail, context);
  SUBJIT_RETURN_IF_ERROR(explainer.Walk(executor, inputs));
  return explainer.text();
}

}  // namespace subjit
