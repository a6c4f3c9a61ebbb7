#include "tools/shape_sets.h"

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <system_error>
#include <utility>

namespace subjit::tools {
namespace {

constexpr size_t kMostCombinations = 100'000;

using Texts = std::vector<std::string>;

struct Range {
  int64_t first = 0;
  int64_t last = 0;
  int64_t step = 1;
};

struct ShapeSet {
  std::string name;
  std::vector<std::vector<Range>> dims;
};

bool Take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool Take(std::string_view& text, int64_t& number) {
  const auto [next, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(next - text.data());
  return error == std::errc() && number >= 0;
}

bool Take(std::string_view& text, Range& range) {
  if (!Take(text, range.first)) return false;
  range.last = range.first;
  if (!Take(text, "..")) return true;
  if (!Take(text, range.last) || range.last < range.first) return false;
  return !Take(text, ":") || (Take(text, range.step) && range.step > 0);
}

std::optional<ShapeSet> Parse(std::string_view text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string_view::npos) return std::nullopt;
  ShapeSet set = {.name = std::string(text.substr(0, equals))};
  for (text.remove_prefix(equals + 1); !text.empty();) {
    if (set.dims.empty() || Take(text, "x")) {
      set.dims.emplace_back();
    } else if (!Take(text, ",")) {
      return std::nullopt;
    }
    if (!Take(text, set.dims.back().emplace_back())) return std::nullopt;
  }
  return set;
}

void CheckCount(uint64_t count) {
  if (count <= kMostCombinations) return;
  throw std::runtime_error("--shape gives more than " + std::to_string(kMostCombinations) +
                           " combinations; narrow a range, or give it a step as in 16..512:16");
}

Texts Sizes(const std::vector<Range>& ranges) {
  Texts sizes;
  for (const auto& [first, last, step] : ranges) {
    const int64_t steps = (last - first) / step;
    CheckCount(sizes.size() + steps);
    for (int64_t i = 0; i <= steps; ++i) sizes.push_back(std::to_string(first + i * step));
  }
  return sizes;
}

// Each of `starts` followed by each of `ends`.
std::vector<Texts> Product(const std::vector<Texts>& starts, const Texts& ends) {
  CheckCount(starts.size() * ends.size());
  std::vector<Texts> all;
  for (const Texts& start : starts) {
    for (const std::string& end : ends) all.emplace_back(start).push_back(end);
  }
  return all;
}

void AppendShapes(const ShapeSet& set, Texts& assignments) {
  std::vector<Texts> shapes(1);
  for (const std::vector<Range>& dim : set.dims) shapes = Product(shapes, Sizes(dim));
  for (const Texts& shape : shapes) {
    std::string& text = assignments.emplace_back(set.name + "=");
    for (const std::string& size : shape) text += (text.ends_with('=') ? "" : "x") + size;
  }
}

}  // namespace

bool IsShapeSet(const std::string& text) { return Parse(text).has_value(); }

std::vector<Texts> ExpandShapeSets(const Texts& sets) {
  std::map<std::string, Texts> alternatives;
  for (const std::string& text : sets) {
    if (const std::optional<ShapeSet> set = Parse(text))
      AppendShapes(*set, alternatives[set->name]);
  }
  std::vector<Texts> combinations(1);
  for (const auto& [name, assignments] : alternatives) {
    combinations = Product(combinations, assignments);
  }
  return combinations;
}

}  // namespace subjit::tools
