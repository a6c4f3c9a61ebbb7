#include "tools/compare/report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <string_view>
#include <vector>

#include "tools/console.h"

namespace subjit::tools {
namespace {

constexpr size_t kLabelWidth = 28;
constexpr size_t kFigureWidth = 15;

std::string Text(const Json& object, const char* key) { return object.at(key); }
bool Matches(const Json& object) { return object.at("matches"); }

std::string Pad(std::string text, size_t width) {
  text.resize(std::max(text.size() + 1, width), ' ');
  return text;
}

// The first few lines, and how many more there are.
std::string Abridge(const std::vector<std::string>& lines, const std::string& noun) {
  constexpr size_t kMostLines = 5;
  const size_t shown = lines.size() > kMostLines + 1 ? kMostLines : lines.size();
  std::string text;
  for (size_t i = 0; i < shown; ++i) text += lines[i] + "\n";
  if (shown == lines.size()) return text;
  return text + "and " + Count(static_cast<double>(lines.size() - shown), "more " + noun) + "\n";
}

std::string FormatInputs(const Json& check) {
  std::vector<std::string> lines;
  for (const Json& input : check.at("inputs")) {
    lines.push_back("input " + Quote(input.at("name")) + ": " + Text(input, "type") +
                    (input.contains("source") ? ", " + Text(input, "source") : ""));
  }
  return Abridge(lines, "input");
}

// Those that differ come first.
std::string FormatOutputs(const Json& check) {
  std::vector<std::string> lines;
  for (const bool matches : {false, true}) {
    for (const Json& output : check.at("outputs")) {
      if (Matches(output) != matches) continue;
      std::string line = "output " + Quote(output.at("name")) + ": " + Text(output, "type") +
                         (matches ? ", " : ", DIFFERS: ") + Text(output, "detail");
      if (const double count = output.at("not_finite"); count > 0)
        line += ", but both have NaN or infinity in " + Count(count, "element");
      lines.push_back(line);
    }
  }
  return Abridge(lines, "output");
}

std::string FormatMatch(const Json& checks) {
  double error = 0;
  double tolerance = 0;
  double new_shapes = 0;
  for (const Json& check : checks) {
    if (check.at("run") == "new shape") ++new_shapes;
    for (const Json& output : check.at("outputs")) {
      if (output.at("error").get<double>() <= error) continue;
      error = output.at("error");
      tolerance = output.at("tolerance");
    }
  }
  std::string text = "The results match";
  if (new_shapes > 0) text += ", also at " + Count(new_shapes, "new shape");
  if (error == 0) return text + ".\n";
  return text + ". The largest error is " + FormatNumber(error) + ", of " +
         FormatNumber(tolerance) + " allowed.\n";
}

std::string FormatFirstDifference(const Json& found) {
  if (found.contains("error"))
    return "The first node that differs is unknown: " + Text(found, "error") + ".\n";
  const std::string name = found.at("node");
  const std::string op = found.at("op");
  const std::string text = "The first node that differs is " + op +
                           (name.empty() ? "" : " " + Quote(name)) + ", in its output " +
                           Quote(found.at("output")) + ": " + Text(found, "detail") + ".\n";
  if (op.starts_with("Random") || op == "Bernoulli" || op == "Multinomial" || op == "Dropout")
    return text + "It draws random numbers, which each engine does in its own way.\n";
  return text + "`subjit run --verify` checks subjit against its reference evaluator.\n";
}

std::string FormatResults(const Json& report) {
  const Json& checks = report.at("checks");
  const auto wrong = std::find_if_not(checks.begin(), checks.end(), Matches);
  const Json& shown = wrong == checks.end() ? checks.front() : *wrong;
  std::string text = FormatInputs(shown) + FormatOutputs(shown);
  if (wrong == checks.end()) return text + FormatMatch(checks);
  if (shown.contains("error"))
    return text + "subjit refuses this new shape: " + Text(shown, "error") + "\n";
  const std::string run = shown.at("run");
  text += run == "first" ? "The results differ.\n"
          : run == "new shape"
              ? "The first results match, but those at this new shape differ.\n"
              : "The first results match, but those of a " + run + " run differ.\n";
  return text + FormatFirstDifference(report.at("first_difference"));
}

struct Row {
  const char* label;
  std::string_view key;  // Its ending gives the unit.
  std::string_view their_key = key;
};

constexpr std::array<Row, 7> kRows = {{
    {"repeated shape, median", "median_us"},
    {"new shape, median", "new_shape_median_us"},
    {"new shape, slowest", "new_shape_max_us"},
    {"first result, empty cache", "first_result_ms"},
    {"first result, cached", "cached_first_result_ms", "first_result_ms"},
    {"peak memory", "peak_bytes"},
    {"peak memory, new shapes", "peak_with_new_shapes_bytes"},
}};

std::string FormatRow(const Row& row, double ours, double theirs) {
  const bool is_memory = row.key.ends_with("bytes");
  const auto format = [&](double value) {
    return Pad(is_memory ? std::to_string(std::lround(value / (1 << 20))) + " MiB"
                         : FormatDuration(value / (row.key.ends_with("ms") ? 1e3 : 1e6)),
               kFigureWidth);
  };
  const char* better = is_memory ? "x smaller" : "x faster";
  const char* worse = is_memory ? "x larger" : "x slower";
  return Pad(row.label, kLabelWidth) + format(ours) + format(theirs) +
         (ours <= theirs ? FormatNumber(theirs / ours) + better
                         : FormatNumber(ours / theirs) + worse) +
         "\n";
}

}  // namespace

std::string FormatReport(const Json& report) {
  const Json& ours = report.at("subjit");
  const Json& theirs = report.at("onnxruntime");
  std::string text = "subjit " + Text(ours, "version") + " on " + Text(ours, "device") +
                     ", ONNX Runtime " + Text(theirs, "version") + " on " + Text(theirs, "device") +
                     ", " + Count(report.at("threads"), "thread") + " each\n";
  text += FormatResults(report) + "\n" + Pad("", kLabelWidth) + Pad("subjit", kFigureWidth) +
          Pad("ONNX Runtime", kFigureWidth) + "subjit is\n";
  for (const Row& row : kRows) {
    if (ours.contains(row.key)) text += FormatRow(row, ours.at(row.key), theirs.at(row.their_key));
  }
  return text;
}

}  // namespace subjit::tools
