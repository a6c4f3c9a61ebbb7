#include "runtime/report/picture.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <set>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "runtime/report/data_flow.h"
#include "runtime/report/fused_nodes.h"
#include "runtime/report/summary.h"
#include "runtime/report/text.h"

namespace subjit::report {
namespace {

using Place = ExplainedNode::Place;

// In pixels. Monospaced fonts are about 0.6 of their size wide.
constexpr int kFontSize = 13;
constexpr int kColumnWidth = 8;
constexpr int kLineHeight = 17;
constexpr int kPadding = 8;
constexpr int kGap = 14;
constexpr int kMargin = 20;
constexpr int kLaneWidth = 10;
constexpr int kBodyIndent = 3 * kColumnWidth;

constexpr int kColumns = 100;
constexpr int kCardWidth = kColumns * kColumnWidth + 2 * kPadding;
constexpr int kDeepestIndent = 8;

struct Kind {
  const char* name;
  const char* color;
};

// Those of kernels are as kernel::Name spells them.
constexpr std::array<Kind, 9> kKinds = {{{"contraction", "#cfe2ff"},
                                         {"attention", "#e0cffc"},
                                         {"reduce", "#c9f0d8"},
                                         {"map", "#eef6d0"},
                                         {"serial", "#c8eef2"},
                                         {"routine", "#f7d6ec"},
                                         {"not planned", "#e4e4e4"},
                                         {"on the host", "#ffe3a8"},
                                         {"unsupported", "#ffb3b3"}}};
constexpr std::array kLaneColors = {"#2b6cb0", "#b7591b", "#2f855a", "#805ad5", "#b83280"};

const Kind& KindNamed(std::string_view name) {
  const auto found = std::ranges::find(kKinds, name, &Kind::name);
  return found != kKinds.end() ? *found : KindNamed("routine");
}

std::string Escape(std::string_view text) {
  return absl::StrReplaceAll(OneLine(text), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

std::string Text(int x, int y, const std::string& text, const char* attributes = "") {
  return absl::StrFormat("<text x=\"%d\" y=\"%d\"%s>%s</text>\n", x, y, attributes, Escape(text));
}

std::string Box(int x, int y, int width, int height, const char* fill, const char* stroke) {
  return absl::StrFormat(
      "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" rx=\"4\" fill=\"%s\" stroke=\"%s\"/>\n",
      x, y, width, height, fill, stroke);
}

constexpr char kBold[] = R"( font-weight="bold")";
constexpr char kFaint[] = R"( fill="#444")";
constexpr char kRight[] = R"( fill="#444" text-anchor="end")";

std::string ListNames(const auto& names, int columns) {
  std::vector<std::string> quoted;
  for (const std::string& name : names) quoted.push_back(Quoted(name));
  return ListWithin(quoted, columns);
}

struct Card {
  const Kind* kind = nullptr;
  std::string title;
  std::string corner;
  std::vector<std::string> lines;
  std::vector<std::string> tooltip;
};

Card StepCard(const Graph& body, const ExplainedStep& step, bool ops_by_name, int columns) {
  const FusedNodes fused = DescribeFused(body, step.sources, ops_by_name);
  Card card = {&KindNamed(step.what.substr(0, step.what.find(':')))};
  card.corner = absl::StrCat(step.calls == 1 ? "" : absl::StrCat(step.calls, " x "),
                             step.work.flops > 0 ? FormatFlops(step.work.flops) + ", " : "",
                             FormatBytes(step.work.bytes));
  card.title = ListWithin(fused.ops, columns - Columns(card.corner) - 2);
  const std::string label = step.label.empty() ? Shorten(step.what, columns / 2)
                                               : absl::StrCat(step.label, ", ", card.kind->name);
  card.lines = {label + "  " + ListNames(fused.names, columns - Columns(label) - 2)};
  card.tooltip = {step.what};
  for (const int source : step.sources) {
    const GraphNode& node = body.nodes[source];
    card.tooltip.push_back(node.op_type + " " + Quoted(NameOf(body, node)));
  }
  return card;
}

Card NodeCard(const ExplainedNode& node, bool ops_by_name, int columns) {
  const char* const kind = node.place == Place::kLaunch ? "not planned"
                           : node.place == Place::kHost ? "on the host"
                                                        : "unsupported";
  const bool needs_no_kernel = node.reason.empty();
  Card card = {&KindNamed(kind)};
  card.corner = needs_no_kernel ? "no kernel" : kind;
  const int room = columns - Columns(card.corner) - 2;
  card.tooltip = {node.op_type + " " + Quoted(node.name)};
  card.title = Shorten(card.tooltip[0], room);
  if (node.place == Place::kLaunch) {
    std::vector<int> all(node.body->nodes.size());
    std::iota(all.begin(), all.end(), 0);
    card.title = ListWithin(DescribeFused(*node.body, all, ops_by_name).ops, room);
  }
  if (!needs_no_kernel) card.lines = Wrap(node.reason, columns);
  return card;
}

class Picture {
 public:
  explicit Picture(const Explanation& explanation)
      : explanation_(explanation), tasks_(TraceDataFlow(explanation)) {
    AssignLanes();
    DrawSummary();
    const int legend = y_ + kLineHeight;
    y_ += 2 * kLineHeight + kGap;
    for (size_t next = 0; const ExplainedNode& node : explanation.nodes) {
      const int indent = std::min(node.depth, kDeepestIndent) * kBodyIndent;
      if (!node.opens.empty()) DrawHeading(indent, node.opens + ":");
      const int top = y_;
      if (node.place == Place::kLaunch) DrawHeading(indent, TitleOf(node));
      for (; next < tasks_.size() && tasks_[next].node == &node; ++next)
        DrawCard(indent, tasks_[next]);
      if (node.place != Place::kLaunch) continue;
      frames_ += Box(left_ + indent - kPadding, top, kCardWidth - indent + 2 * kPadding,
                     y_ - top - kGap + kPadding, "#fafafa", "#888");
      y_ += kPadding;
    }
    DrawLegend(legend);
    DrawArrows();
  }

  std::string Svg() const {
    const int width = left_ + kCardWidth + kPadding + kMargin;
    return absl::StrCat(
        absl::StrFormat(R"(<svg class="subjit" xmlns="http://www.w3.org/2000/svg" )"
                        R"(width="%1$d" height="%2$d" )"
                        R"(viewBox="0 0 %1$d %2$d" font-family="monospace" font-size="%3$d" )"
                        R"(xml:space="preserve">)",
                        width, y_ + kMargin, kFontSize),
        "\n", R"(<rect width="100%" height="100%" fill="white"/>)", "\n", frames_, shapes_,
        "</svg>\n");
  }

 private:
  struct Bounds {
    int left = 0;
    int top = 0;
    int bottom = 0;
  };

  static std::string TitleOf(const ExplainedNode& launch) {
    std::string title = absl::StrCat(launch.name, ": ", Counted(launch.node_count, "node"));
    if (!launch.reason.empty()) return title;
    return absl::StrCat(title, " in ", Counted(std::ssize(launch.steps), "step"), ", ",
                        FormatBytes(static_cast<double>(launch.scratch_bytes)), " of scratch");
  }

  // Whether no heading lies between a task and the next.
  bool AreAdjacent(int from, int to) const {
    return to == from + 1 && tasks_[from].node == tasks_[to].node;
  }

  // A result keeps one lane until its last reader. Short spans get the inner lanes.
  void AssignLanes() {
    const int count = static_cast<int>(tasks_.size());
    std::vector<int> last_reader(count, -1);
    for (int to = 0; to < count; ++to) {
      for (const int from : tasks_[to].producers) {
        if (!AreAdjacent(from, to)) last_reader[from] = to;
      }
    }
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](int from) { return last_reader[from] < 0; });
    std::ranges::stable_sort(order, {}, [&](int from) { return last_reader[from] - from; });
    lanes_.resize(count);
    std::vector<std::vector<bool>> is_taken;  // Per lane, the gap below each task.
    for (const int from : order) {
      const auto span = [&](std::vector<bool>& gaps) {
        return std::ranges::subrange(gaps.begin() + from, gaps.begin() + last_reader[from]);
      };
      int& lane = lanes_[from];
      while (lane < std::ssize(is_taken) && std::ranges::count(span(is_taken[lane]), true) > 0)
        ++lane;
      if (lane == std::ssize(is_taken)) is_taken.emplace_back(count);
      std::fill(span(is_taken[lane]).begin(), span(is_taken[lane]).end(), true);
    }
    left_ = kMargin + 2 * kPadding + kLaneWidth * static_cast<int>(is_taken.size());
  }

  void DrawSummary() {
    const char* style = kBold;
    for (const std::string& line : Summarize(explanation_, kColumns))
      shapes_ += Text(left_, y_ += kLineHeight, line, std::exchange(style, ""));
  }

  void DrawLegend(int y) {
    int x = left_;
    for (const Kind& kind : kKinds) {
      if (!kinds_.contains(&kind)) continue;
      const int width = Columns(kind.name) * kColumnWidth + kPadding;
      shapes_ += Box(x, y, width, kLineHeight, kind.color, "#999");
      shapes_ += Text(x + kPadding / 2, y + kFontSize, kind.name);
      x += width + kPadding / 2;
    }
  }

  void DrawHeading(int indent, const std::string& text) {
    shapes_ += Text(left_ + indent, y_ + kLineHeight,
                    Shorten(text, kColumns - indent / kColumnWidth), kBold);
    y_ += kLineHeight + kPadding;
  }

  void DrawCard(int indent, const Task& task) {
    const int columns = kColumns - indent / kColumnWidth;
    Card card = task.step != nullptr
                    ? StepCard(*task.node->body, *task.step, explanation_.ops_by_name, columns)
                    : NodeCard(*task.node, explanation_.ops_by_name, columns);
    if (!task.reads.empty()) card.lines.push_back("input  " + ListNames(task.reads, columns - 7));
    if (!task.writes.empty()) card.lines.push_back("output " + ListNames(task.writes, columns - 7));
    kinds_.insert(card.kind);

    const int x = left_ + indent;
    const int height = kLineHeight * (1 + static_cast<int>(card.lines.size())) + kPadding;
    shapes_ += "<g class=\"card\"><title>";
    for (const std::string& line : card.tooltip) absl::StrAppend(&shapes_, Escape(line), "\n");
    shapes_ += "</title>" + Box(x, y_, kCardWidth - indent, height, card.kind->color, "#999");
    int y = y_ + kLineHeight;
    shapes_ += Text(x + kPadding, y, card.title, kBold);
    shapes_ += Text(left_ + kCardWidth - kPadding, y, card.corner, kRight);
    for (const std::string& line : card.lines)
      shapes_ += Text(x + kPadding, y += kLineHeight, line, kFaint);
    shapes_ += "</g>\n";
    bounds_.push_back({x, y_, y_ + height});
    y_ += height + kGap;
  }

  // A lane leaves a card near its bottom, and enters one near its top.
  void DrawArrows() {
    for (int to = 0; to < std::ssize(tasks_); ++to) {
      for (const int from : tasks_[to].producers) {
        const Bounds source = bounds_[from];
        const Bounds target = bounds_[to];
        const bool is_straight = AreAdjacent(from, to);
        const int lane = left_ - kPadding - kLaneWidth * (lanes_[from] + 1);
        const std::string path =
            is_straight ? absl::StrFormat("M%d %dV%dm-4 -6l4 6l4 -6", source.left + 4 * kPadding,
                                          source.bottom, target.top)
                        : absl::StrFormat("M%d %dH%dV%dH%dm-6 -4l6 4l-6 4", source.left,
                                          source.bottom - kPadding, lane, target.top + kPadding,
                                          target.left);
        absl::StrAppendFormat(
            &shapes_,
            "<path id=\"from%dto%d\" d=\"%s\" fill=\"none\" stroke=\"%s\" stroke-width=\"1.5\"/>\n",
            from, to, path, is_straight ? "#333" : kLaneColors[lanes_[from] % kLaneColors.size()]);
      }
    }
  }

  const Explanation& explanation_;
  const std::vector<Task> tasks_;
  std::vector<int> lanes_;      // Per task.
  std::vector<Bounds> bounds_;  // Likewise.
  std::set<const Kind*> kinds_;
  int left_ = 0;
  int y_ = kPadding;
  std::string frames_;  // They lie beneath the shapes.
  std::string shapes_;
};

}  // namespace

std::string DrawSvg(const Explanation& explanation) { return Picture(explanation).Svg(); }

}  // namespace subjit::report
