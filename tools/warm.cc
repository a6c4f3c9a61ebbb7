#include "tools/warm.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <limits>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "cache/bundle_kind.h"
#include "subjit/subjit.hpp"
#include "tools/commands.h"
#include "tools/console.h"
#include "tools/files.h"
#include "tools/inputs.h"
#include "tools/scratch_folder.h"
#include "tools/shape_sets.h"
#include "tools/stats.h"
#include "tools/stopwatch.h"
#include "tools/tune.h"

namespace subjit::tools {
namespace {

// One request per arch that it names.
std::vector<Request> SplitByArch(const Request& request) {
  std::vector<Request> requests;
  std::istringstream archs(Setting(request, "arch", "SUBJIT_ARCH"));
  for (std::string arch; std::getline(archs, arch, ',');) {
    requests.emplace_back(request).options["arch"] = arch;
  }
  return requests.empty() ? std::vector{request} : requests;
}

class Warmer {
 public:
  explicit Warmer(const Request& request)
      : inputs_(request.inputs), shapes_(ExpandShapeSets(request.inputs.shapes)) {
    if (request.tune) tune_seconds_ = request.tune_seconds;
    const Options options = MakeOptions(request);
    for (const std::string& path : request.models) {
      ShowProgress("loading " + Quote(path));
      Try("", [&] {
        models_.push_back(Graph::Load(path, options));
        model_paths_.push_back(path);
      });
    }
    inputs_.shapes = shapes_.front();
    files_ = PrepareInputs(inputs_, models_);
    if (failures_ == 0) CheckNames(inputs_, files_, models_);
  }

  Paths InputPaths(const Request& request) const {
    Paths paths = files_.paths;
    const auto add = [&](const auto& more) { paths.insert(paths.end(), more.begin(), more.end()); };
    add(request.warm_sources);
    for (const Graph& model : models_) add(model.files());
    return paths;
  }

  void WarmTarget(const Request& request, const std::string& suffix) {
    const Options options = MakeOptions(request);
    for (size_t i = 0; i < models_.size(); ++i) {
      const std::string name = model_paths_[i] + suffix;
      Timed(name, [&] { WarmModel(name, Session(models_[i], options)); });
    }
    for (const std::string& source : request.warm_sources) {
      Timed(source + suffix, [&] { cache::WarmFrom(source, options, ConsoleContext()); });
    }
  }

  int failures() const { return failures_; }
  const Stats& stats() const { return stats_; }

 private:
  template <typename Work>
  void Try(const std::string& prefix, const Work& work) {
    try {
      work();
    } catch (const std::exception& error) {
      Report("error", prefix + error.what());
      ++failures_;
    }
  }

  template <typename Work>
  void Timed(const std::string& name, const Work& work) {
    const Stopwatch stopwatch;
    const double compiled = Counters()["kernels_compiled"];
    const int failed = failures_;
    Try(name + ": ", work);
    if (failures_ > failed) return;
    Print(name + ": compiled " + Count(Counters()["kernels_compiled"] - compiled, "kernel") +
          " in " + FormatDuration(stopwatch.Seconds()) + "\n");
  }

  // Code is generated in parallel anyway, but most shapes only plan. Timing needs the machine to
  // itself.
  void WarmModel(const std::string& name, const Session& session) {
    const Stopwatch stopwatch;
    std::atomic<size_t> next = 0;
    const auto work = [&] {
      for (size_t i = next++; i < shapes_.size(); i = next++)
        WarmShape(name, session, i, stopwatch);
    };
    const size_t threads =
        tune_seconds_ ? 1 : std::min<size_t>(shapes_.size(), std::thread::hardware_concurrency());
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 < threads) helpers.emplace_back(work);
    work();
    helpers.clear();
    for (const auto& [key, value] : session.Stats()) stats_[key] += value;
  }

  void WarmShape(std::string name, const Session& session, size_t position,
                 const Stopwatch& of_model) {
    InputRequest inputs = inputs_;
    inputs.shapes = shapes_[position];
    if (shapes_.size() > 1) {
      for (const std::string& shape : inputs.shapes) name += " " + shape;
    }
    ShowProgress("compiling " + name + " (" + std::to_string(position + 1) + " of " +
                 std::to_string(shapes_.size()) + ")");
    Try(name + ": ", [&] {
      const Inputs made =
          MakeInputs(inputs, files_, session.graph(), /*data_matters=*/tune_seconds_.has_value());
      if (!tune_seconds_) return session.Warm(made.views, ConsoleContext());
      // The shapes share the limit. The first one's is exact, so that a repeat finds it done.
      const double left = std::max(*tune_seconds_ - (position == 0 ? 0 : of_model.Seconds()), 0.0);
      Tune(name, session, made.views, left / static_cast<double>(shapes_.size() - position));
    });
  }

  InputRequest inputs_;
  std::vector<std::vector<std::string>> shapes_;
  std::optional<double> tune_seconds_;
  std::vector<Graph> models_;
  Paths model_paths_;
  InputFiles files_;
  std::atomic<int> failures_ = 0;
  Stats stats_;
};

}  // namespace

void Warm(const Request& request) {
  // Here --bundle names the file to write, and none is read.
  Request warming = request;
  const std::string bundle = std::exchange(warming.options["bundle"], "");
  std::optional<ScratchFolder> scratch;
  if (!bundle.empty()) {
    warming.options["cache_dir"] = scratch.emplace().path();
    warming.options["disk_cache"] = "true";
    warming.options["disk_cache_bytes"] = std::to_string(std::numeric_limits<int64_t>::max());
  }

  Warmer warmer(warming);
  CheckPath(bundle, kBundleKind, warmer.InputPaths(request));
  CheckPath(request.stats_file, kStatsKind, warmer.InputPaths(request));
  std::optional<TuningSignals> signals;
  if (request.tune) signals.emplace();
  std::vector<Request> targets = SplitByArch(warming);
  for (Request& target : targets) {
    warmer.WarmTarget(target, targets.size() > 1 ? " for " + target.options["arch"] : "");
  }
  WriteStats(warmer.stats(), request.stats_file);
  if (warmer.failures() > 0) {
    throw std::runtime_error("warming met " + Count(warmer.failures(), "error") +
                             (scratch ? ", so the bundle was not written" : ""));
  }
  cache::CheckWarmed(MakeOptions(warming));
  if (!scratch) return;
  cache::Pack(bundle, MakeOptions(warming), ConsoleContext());
  Print("wrote " + bundle + "\n");
}

}  // namespace subjit::tools
