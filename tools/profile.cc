#include "tools/profile.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "tools/console.h"
#include "tools/files.h"

namespace subjit::tools {
namespace {

constexpr size_t kMostRuns = 100;

struct Launch {
  std::string ops;
  std::string nodes;
  double flops = 0;
  double bytes = 0;
  double start = 0;  // In the last run.
  std::vector<double> seconds;
};

std::vector<Launch> Measure(const Session& session, const std::vector<DLTensor>& inputs,
                            size_t runs, const Context& context = {}) {
  std::vector<Launch> launches;
  for (size_t run = 0; run < runs; ++run) {
    size_t position = 0;
    session.Profile(
        inputs,
        [&](const subjit_kernel_time* time) {
          if (position == launches.size()) {
            launches.push_back({time->ops, time->nodes, time->flops, time->bytes});
          }
          launches[position].start = time->start;
          launches[position++].seconds.push_back(time->seconds);
        },
        context);
  }
  return launches;
}

int32_t TableColumns() {
  constexpr int32_t kFewest = 60;
  constexpr int32_t kUsual = 80;
  winsize size = {};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  return size.ws_col == 0 ? kUsual : std::max<int32_t>(size.ws_col, kFewest);
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// In the Trace Event Format, whose times are in microseconds.
void WriteTrace(const std::vector<Launch>& launches, const std::string& path) {
  nlohmann::json events = nlohmann::json::array();
  for (const Launch& launch : launches) {
    events.push_back(
        {{"name", launch.ops},
         {"ph", "X"},
         {"pid", 0},
         {"tid", 0},
         {"ts", launch.start * 1e6},
         {"dur", launch.seconds.back() * 1e6},
         {"args", {{"nodes", launch.nodes}, {"flops", launch.flops}, {"bytes", launch.bytes}}}});
  }
  WriteText(path, events.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n",
            kTraceKind);
}

}  // namespace

const FileKind kTraceKind = {
    "a Chrome trace", [](std::string_view contents) {
      const auto json = nlohmann::json::parse(contents, nullptr, /*allow_exceptions=*/false);
      return json.is_array() && (json.empty() || json.front().contains("ph"));
    }};

std::vector<KernelTiming> TimeKernels(const Session& session, const std::vector<DLTensor>& inputs,
                                      size_t runs) {
  std::vector<KernelTiming> kernels;
  for (const Launch& launch : Measure(session, inputs, runs))
    kernels.push_back({launch.ops, launch.flops, launch.bytes, Median(launch.seconds)});
  return kernels;
}

void ProfileRuns(const Request& request, const Session& session,
                 const std::vector<DLTensor>& inputs, size_t runs) {
  if (!request.profile && request.trace_file.empty()) return;
  ShowProgress("profiling");
  runs = std::min(runs, kMostRuns);
  const KernelProfile profile;
  Context context;
  context.profile = profile.get();
  const std::vector<Launch> launches = Measure(session, inputs, runs, context);
  if (request.profile) Print("\n" + profile.Format(static_cast<int32_t>(runs), TableColumns()));
  if (!request.trace_file.empty()) WriteTrace(launches, request.trace_file);
}

}  // namespace subjit::tools
