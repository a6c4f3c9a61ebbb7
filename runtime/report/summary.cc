#include "runtime/report/summary.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "runtime/report/text.h"

namespace subjit::report {
namespace {

using Place = ExplainedNode::Place;

constexpr int kIndent = 15;

struct Totals {
  explicit Totals(const Explanation& explanation) {
    for (const ExplainedNode& node : explanation.nodes) {
      nodes[node.place] += node.place == Place::kLaunch ? node.node_count : 1;
      has_bodies |= node.depth > 0;
      if (node.place != Place::kLaunch) continue;
      ++launches;
      unplanned += node.reason.empty() ? 0 : 1;
      steps_run_once += node.steps_run_once;
      derived_bytes += node.derived_bytes;
      output_bytes += node.output_bytes;
      scratch_bytes = std::max(scratch_bytes, node.scratch_bytes);
      for (const ExplainedStep& step : node.steps) {
        calls += step.calls;
        work.flops += step.work.flops * static_cast<double>(step.calls);
        work.bytes += step.work.bytes * static_cast<double>(step.calls);
      }
    }
  }

  std::map<Place, int64_t> nodes;
  int64_t launches = 0;
  int64_t unplanned = 0;
  int64_t calls = 0;
  int64_t steps_run_once = 0;
  int64_t derived_bytes = 0;
  int64_t output_bytes = 0;
  int64_t scratch_bytes = 0;
  Work work;
  bool has_bodies = false;
};

class Summary {
 public:
  Summary(const Explanation& explanation, int columns)
      : explanation_(explanation), room_(columns - kIndent) {
    Totals totals(explanation);
    const int64_t compiled = totals.nodes[Place::kLaunch];
    const int64_t hosted = totals.nodes[Place::kHost];
    const int64_t unsupported = totals.nodes[Place::kUnsupported];
    lines_.push_back(absl::StrCat("Summary for ", explanation.arch,
                                  unsupported > 0 ? ": the model cannot be run" : ""));
    Add("nodes", absl::StrCat(compiled + hosted + unsupported, ": ", compiled, " compiled, ",
                              hosted, " on the host, ", unsupported, " unsupported"));
    Add("launches",
        totals.unplanned == 0
            ? absl::StrCat(totals.launches)
            : absl::StrCat(totals.launches, "; the figures below leave out ", totals.unplanned));
    Add("kernels", absl::StrCat(Counted(totals.calls, "call"), " in a run",
                                totals.has_bodies ? " if each body runs once" : "", ", ",
                                totals.steps_run_once, " to prepare weights, ",
                                explanation.kernel_keys.size(), " to compile"));
    Add("work", absl::StrCat(FormatFlops(totals.work.flops), ", ", FormatBytes(totals.work.bytes),
                             " read and written"));
    const auto bytes = [](int64_t count) { return FormatBytes(static_cast<double>(count)); };
    Add("memory",
        absl::StrCat("inputs ", bytes(explanation.input_bytes), ", results ",
                     bytes(totals.output_bytes), ", scratch ", bytes(totals.scratch_bytes)));
    if (explanation.weight_bytes > 0) {
      Add("", absl::StrCat("weights ", bytes(explanation.weight_bytes), ", packed or derived ",
                           bytes(totals.derived_bytes)));
    } else if (totals.derived_bytes > 0) {
      Add("", "packed or derived weights " + bytes(totals.derived_bytes));
    }
    AddReasons("unsupported", Place::kUnsupported);
    AddReasons("on the host", Place::kHost);
    AddReasons("not planned", Place::kLaunch);
  }

  std::vector<std::string> lines() && { return std::move(lines_); }

 private:
  void Add(const char* label, const std::string& text) {
    for (const std::string& line : Wrap(text, room_))
      lines_.push_back(absl::StrFormat("  %-*s%s", kIndent - 2, std::exchange(label, ""), line));
  }

  // Nodes of one op with one reason share an entry.
  void AddReasons(const char* label, Place place) {
    std::map<std::pair<std::string, std::string>, std::vector<std::string>> groups;
    for (const ExplainedNode& node : explanation_.nodes) {
      if (node.place == place && !node.reason.empty())
        groups[{node.op_type, node.reason}].push_back(Quoted(node.name));
    }
    for (const auto& [cause, names] : groups) {
      Add(std::exchange(label, ""),
          absl::StrCat(names.size(), " ", cause.first, ": ", cause.second));
      lines_.push_back(std::string(kIndent + 2, ' ') + ListWithin(names, room_ - 2));
    }
  }

  const Explanation& explanation_;
  const int room_;
  std::vector<std::string> lines_;
};

}  // namespace

std::vector<std::string> Summarize(const Explanation& explanation, int columns) {
  return Summary(explanation, columns).lines();
}

}  // namespace subjit::report
