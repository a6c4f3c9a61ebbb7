#include "tools/commands.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "tools/console.h"
#include "tools/inputs.h"
#include "tools/profile.h"
#include "tools/stats.h"
#include "tools/stopwatch.h"
#include "tools/tensors.h"
#include "tools/verify.h"

namespace subjit::tools {
namespace {

// The request's one model, with its names checked.
Graph LoadModel(const Request& request) {
  ShowProgress("loading " + Quote(request.models.front()));
  Graph model = Graph::Load(request.models.front());
  CheckNames(request.inputs, {model});
  return model;
}

std::vector<DLTensor> Views(const std::vector<Tensor>& tensors) {
  return {tensors.begin(), tensors.end()};
}

std::string OutputLabel(GraphView model, size_t position) {
  return "output " + std::to_string(position) + " " +
         Quote(model.value(model.outputs()[position]).name);
}

void PrintOutputs(GraphView model, const std::vector<Tensor>& outputs) {
  constexpr size_t kMostElements = 6;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const size_t shown = std::min(outputs[i].size(), kMostElements);
    Print(OutputLabel(model, i) + ": " + FormatType(outputs[i]) + " = [" +
          FormatElements(outputs[i], 0, shown) + (shown < outputs[i].size() ? ", ...]\n" : "]\n"));
  }
}

void SaveOutputs(const Request& request, GraphView model, const std::vector<Tensor>& outputs) {
  const std::filesystem::path folder = request.output_dir;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw std::system_error(error, "cannot create " + Quote(folder));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string path = folder / ("output_" + std::to_string(i) + "." + request.output_format);
    Save(outputs[i], path);
    Print(OutputLabel(model, i) + ": " + FormatType(outputs[i]) + " in " + path + "\n");
  }
}

void Verify(const Request& request, GraphView model, const std::vector<Tensor>& inputs,
            const std::vector<Tensor>& outputs) {
  ShowProgress("running the reference evaluator");
  const std::vector<Tensor> wanted = Session(model, {{"device", "reference"}}).Run(Views(inputs));
  int mismatches = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Verdict verdict = Compare(outputs[i], wanted[i], request.tolerance);
    if (verdict.matches) {
      Print(OutputLabel(model, i) + " matches the reference: " + verdict.detail + "\n");
    } else {
      Report("error", OutputLabel(model, i) + ": " + verdict.detail);
      ++mismatches;
    }
  }
  if (mismatches > 0) {
    throw std::runtime_error(Count(mismatches, "output") + " did not match the reference");
  }
}

// The time of each run, in seconds and in ascending order.
std::vector<double> TimeRuns(const Request& request, const Session& session,
                             const std::vector<DLTensor>& inputs) {
  const Context context = ConsoleContext();
  ShowProgress("measuring");
  constexpr double kWarmUpShare = 0.1;
  const double warm_up = request.runs > 0 ? 0 : request.seconds * kWarmUpShare;
  for (const Stopwatch all; all.Seconds() < warm_up;) session.Run(inputs, context);

  constexpr size_t kMostRuns = 10'000'000;
  const size_t runs = request.runs > 0 ? request.runs : kMostRuns;
  std::vector<double> times;
  const Stopwatch all;
  do {
    const Stopwatch one;
    session.Run(inputs, context);
    times.push_back(one.Seconds());
  } while (times.size() < runs && (request.runs > 0 || all.Seconds() < request.seconds));
  std::sort(times.begin(), times.end());
  return times;
}

}  // namespace

std::string Setting(const Request& request, const std::string& name, const char* variable) {
  if (request.options.contains(name)) return request.options.at(name);
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

Options MakeOptions(const Request& request) {
  Options options;
  if (const std::string arch = Setting(request, "arch", "SUBJIT_ARCH");
      Setting(request, "device", "SUBJIT_DEVICE").empty()) {
    if (arch.starts_with("sm_")) options.Set("device", "cuda");
    if (arch.starts_with("gfx")) options.Set("device", "hip");
  }
  for (const auto& [name, value] : request.options) options.Set(name, value);
  return options;
}

void RunModel(const Request& request) {
  const Graph model = LoadModel(request);
  const Session session(model, MakeOptions(request));
  const std::vector<Tensor> inputs = MakeInputs(request.inputs, model, /*data_matters=*/true);
  ShowProgress("running");
  const std::vector<Tensor> outputs = session.Run(Views(inputs), ConsoleContext());
  WriteStats(session.Stats(), request.stats_file);
  if (request.output_dir.empty()) {
    PrintOutputs(model, outputs);
  } else {
    SaveOutputs(request, model, outputs);
  }
  if (request.verify) Verify(request, model, inputs, outputs);
}

void BenchModel(const Request& request) {
  const Stopwatch loading;
  const Graph model = LoadModel(request);
  const Session session(model, MakeOptions(request));
  const double load = loading.Seconds();
  const std::vector<Tensor> inputs = MakeInputs(request.inputs, model, /*data_matters=*/true);

  const Stopwatch starting;
  session.Run(Views(inputs), ConsoleContext());
  const double first_run = starting.Seconds();

  const std::vector<double> times = TimeRuns(request, session, Views(inputs));
  const double median = times[times.size() / 2];
  const double p90 = times[times.size() * 9 / 10];

  Stats stats = session.Stats();
  stats.insert({{"load_ms", load * 1e3},
                {"first_run_ms", first_run * 1e3},
                {"runs", static_cast<double>(times.size())},
                {"min_us", times.front() * 1e6},
                {"median_us", median * 1e6},
                {"p90_us", p90 * 1e6}});
  stats.merge(Counters());
  Print("load       " + FormatDuration(load) + "\n");
  Print("first run  " + FormatDuration(first_run) + " (compiled " +
        Count(stats["kernels_compiled"], "kernel") + " in " +
        FormatDuration(stats["compile_ms"] / 1e3) + ")\n");
  Print("run        " + FormatDuration(median) + " (median of " + Count(stats["runs"], "run") +
        "; min " + FormatDuration(times.front()) + ", p90 " + FormatDuration(p90) + ")\n");
  Print("per run    " + Count(stats["launch_ops"], "launch op") + ", " +
        Count(stats["host_ops"], "host op") + ", " + Count(stats["kernels"], "kernel") + "\n");
  WriteStats(std::move(stats), request.stats_file);
  ProfileRuns(request, session, Views(inputs), times.size());
}

void ExplainModel(const Request& request) {
  const Graph model = LoadModel(request);
  const Session session(model, MakeOptions(request));
  if (!request.save_file.empty()) session.graph().Save(request.save_file);
  const std::vector<Tensor> inputs = MakeInputs(request.inputs, model, /*data_matters=*/false);
  ShowProgress("planning");
  Print(session.Explain(Views(inputs), (request.show_ir ? SUBJIT_EXPLAIN_IR : 0) |
                                           (request.show_code ? SUBJIT_EXPLAIN_CODE : 0)));
  WriteStats(session.Stats(), request.stats_file);
}

void ShowDevices(const Request& /*request*/) {
  constexpr size_t kIdWidth = 11;
  ShowProgress("looking for devices");
  for (const DeviceInfo& device : ListDevices()) {
    std::string line = device.id + " ";
    line.resize(std::max(line.size(), kIdWidth), ' ');
    line += device.error.empty() ? device.name : "not usable: " + device.error;
    if (!device.arch.empty()) line += " (" + device.arch + ")";
    Print(line + "\n");
  }
}

}  // namespace subjit::tools
