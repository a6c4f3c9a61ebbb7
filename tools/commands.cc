#include "tools/commands.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tools/console.h"
#include "tools/files.h"
#include "tools/inputs.h"
#include "tools/output_folder.h"
#include "tools/profile.h"
#include "tools/stats.h"
#include "tools/stopwatch.h"
#include "tools/tensors.h"
#include "tools/verify.h"

namespace subjit::tools {
namespace {

constexpr FileKind kPictureKind = {"an SVG picture from subjit", [](std::string_view contents) {
                                     return contents.starts_with("<svg class=\"subjit\"");
                                   }};

// The request's one model and its input files. Making it checks the request's names, and the paths
// of --stats, --trace and --svg.
struct Job {
  explicit Job(const Request& request)
      : options(MakeOptions(request)),
        rank(options.rank()),
        is_split(!Setting(request, "shard", "SUBJIT_SHARD").empty()),
        only_plans(!Setting(request, "ranks", "SUBJIT_RANKS").empty()) {
    if (!Reports()) BeQuiet();
    ShowProgress("loading " + Quote(request.models.front()));
    const Stopwatch loading;
    // Inputs are made for the whole model. A session then copies its share out of the mapped file.
    model = is_split ? Graph::Load(request.models.front(), {{"shard", ""}, {"map_weights", "true"}})
                     : Graph::Load(request.models.front(), options);
    load_seconds = loading.Seconds();
    files = PrepareInputs(request.inputs, std::span(&model, 1));
    CheckNames(request.inputs, files, std::span(&model, 1));

    paths = files.paths;
    paths.insert(paths.end(), model.files().begin(), model.files().end());
    CheckPath(request.stats_file, kStatsKind, paths);
    CheckPath(request.trace_file, kTraceKind, paths);
    CheckPath(request.svg_file, kPictureKind, paths);
  }

  // Rank 0 alone prints results and writes files, unless it only plans.
  bool Reports() const { return rank.index == 0 || only_plans; }

  // This rank's part of each input that the session splits.
  Inputs PartsOf(const Inputs& whole, const Session& session) const {
    Inputs parts = {whole.views};
    for (size_t i = 0; i < parts.views.size(); ++i) {
      if (const auto axis = session.graph().value(session.graph().inputs()[i]).part_axis)
        parts.views[i] = parts.made.emplace_back(PartOf(whole.views[i], *axis, rank));
    }
    return parts;
  }

  Options options;
  Rank rank;
  bool is_split;
  bool only_plans;
  Graph model;
  double load_seconds = 0;
  InputFiles files;
  Paths paths;  // Of all that was read.
};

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

void SaveOutputs(const OutputFolder& folder, GraphView model, const std::vector<Tensor>& outputs) {
  folder.Prepare();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string path = folder.PathOf(i);
    Save(outputs[i], path);
    Print(OutputLabel(model, i) + ": " + FormatType(outputs[i]) + " in " + path + "\n");
  }
}

void Verify(const Request& request, GraphView model, const std::vector<DLTensor>& inputs,
            const std::vector<Tensor>& outputs) {
  ShowProgress("running the reference evaluator");
  const std::vector<Tensor> wanted =
      Session(model, {{"device", "reference"}, {"shard", ""}}).Run(inputs);
  const Precision precision = PrecisionOf(model);
  int mismatches = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Verdict verdict = Compare(outputs[i], wanted[i], request.tolerance, precision);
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
std::vector<double> TimeRuns(Request request, const Session& session,
                             const std::vector<DLTensor>& inputs, bool is_split) {
  constexpr int64_t kRunsOfRanks = 100;  // They must all make as many, which clocks cannot ensure.
  if (is_split && request.runs == 0) request.runs = kRunsOfRanks;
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

std::string DeviceOf(const Request& request) {
  const std::string device = Setting(request, "device", "SUBJIT_DEVICE");
  const std::string arch = Setting(request, "arch", "SUBJIT_ARCH");
  return !device.empty()           ? device
         : arch.starts_with("sm_") ? "cuda"
         : arch.starts_with("gfx") ? "hip"
                                   : "";
}

Options MakeOptions(const Request& request) {
  Options options;
  if (Setting(request, "device", "SUBJIT_DEVICE").empty() && !DeviceOf(request).empty())
    options.Set("device", DeviceOf(request));
  for (const auto& [name, value] : request.options) options.Set(name, value);
  return options;
}

void RunModel(const Request& request) {
  const Job job(request);
  for (size_t i = 0; i < job.model.outputs().size(); ++i) {
    if (!SameDType(job.model.value(job.model.outputs()[i]).dtype, kObject)) continue;
    throw std::runtime_error(OutputLabel(job.model, i) + " is a sequence or an optional, which " +
                             "only the Python, C and C++ APIs can return");
  }
  std::optional<OutputFolder> folder;
  if (!request.output_dir.empty() && job.Reports()) {
    folder.emplace(request.output_dir, request.output_format, job.model.outputs().size(),
                   job.paths);
  }
  const Session session(job.model, job.options);
  const Inputs inputs = MakeInputs(request.inputs, job.files, job.model, /*data_matters=*/true);
  for (size_t i = 0; i < job.model.outputs().size(); ++i) {
    if (!session.graph().value(session.graph().outputs()[i]).part_axis) continue;
    throw std::runtime_error(OutputLabel(job.model, i) +
                             " is split, but run gives whole outputs; leave it out of --shard");
  }
  ShowProgress("running");
  const std::vector<Tensor> outputs =
      session.Run(job.PartsOf(inputs, session).views, ConsoleContext());
  if (!job.Reports()) return;
  WriteStats(session.Stats(), request.stats_file);
  if (folder) {
    SaveOutputs(*folder, job.model, outputs);
  } else {
    PrintOutputs(job.model, outputs);
  }
  if (request.verify) Verify(request, job.model, inputs.views, outputs);
}

void BenchModel(const Request& request) {
  const Job job(request);
  const Stopwatch partitioning;
  const Session session(job.model, job.options);
  const double load = job.load_seconds + partitioning.Seconds();
  const Inputs whole = MakeInputs(request.inputs, job.files, job.model, /*data_matters=*/true);
  const Inputs inputs = job.PartsOf(whole, session);

  const Stopwatch starting;
  session.Run(inputs.views, ConsoleContext());
  const double first_run = starting.Seconds();

  const std::vector<double> times = TimeRuns(request, session, inputs.views, job.is_split);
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
  Request own = request;
  if (!job.Reports()) {
    own.profile |= !own.trace_file.empty();
    own.stats_file = own.trace_file = "";
  }
  WriteStats(std::move(stats), own.stats_file);
  ProfileRuns(own, session, inputs.views, times.size());
}

void ExplainModel(const Request& request) {
  Job job(request);
  job.options.Set("allow_unsupported", "true");
  const Session session(job.model, job.options);
  if (!request.save_file.empty()) {
    session.graph().Save(request.save_file);
    const auto is_object = [&](ValueId id) {
      return SameDType(job.model.value(id).dtype, kObject);
    };
    if (std::ranges::any_of(job.model.inputs(), is_object))
      return Note(
          "the model is saved, but not explained, since an input is a sequence or an optional");
  }
  const Inputs whole = MakeInputs(request.inputs, job.files, job.model, /*data_matters=*/false);
  const Inputs inputs = job.PartsOf(whole, session);
  ShowProgress("planning");
  Print(session.Explain(inputs.views,
                        (request.show_ir ? SUBJIT_EXPLAIN_IR : 0) |
                            (request.show_code ? SUBJIT_EXPLAIN_CODE : 0) |
                            (request.show_asm ? SUBJIT_EXPLAIN_ASM : 0) |
                            (request.show_times ? SUBJIT_EXPLAIN_TIMES : 0),
                        request.dump_after));
  if (!request.svg_file.empty() && job.Reports())
    WriteText(request.svg_file, session.Explain(inputs.views, SUBJIT_EXPLAIN_SVG), kPictureKind);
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
