#include "runtime/report/text.h"

#include <algorithm>
#include <cstddef>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "graph/printable.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Unicode.h"

namespace subjit::report {
namespace {

// A character, or the escape of one byte.
struct Glyph {
  std::string text;
  int columns = 0;
};

std::vector<Glyph> Glyphs(std::string_view text) {
  const std::string valid = Printable(text);
  std::vector<Glyph> glyphs;
  for (size_t at = 0, size = 0; at < valid.size(); at += size) {
    size = llvm::getNumBytesForUTF8(valid[at]);
    const std::string character = valid.substr(at, size);
    if (const int columns = llvm::sys::unicode::columnWidthUTF8(character); columns >= 0) {
      glyphs.push_back({character, columns});
      continue;
    }
    for (const unsigned char byte : character)
      glyphs.push_back({absl::StrFormat("\\x%02x", byte), 4});
  }
  return glyphs;
}

// To three digits, in the first unit that keeps it under 1000.
std::string Scaled(double value, double step, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= step;
  const int decimals = unit == units.begin() || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return absl::StrFormat("%.*f %s", decimals, value, *unit);
}

}  // namespace

std::string OneLine(std::string_view text) {
  std::string line;
  for (const Glyph& glyph : Glyphs(text)) line += glyph.text;
  return line;
}

int Columns(std::string_view text) {
  int columns = 0;
  for (const Glyph& glyph : Glyphs(text)) columns += glyph.columns;
  return columns;
}

std::string Shorten(std::string_view text, int columns) {
  columns = std::max(columns, 4);
  if (Columns(text) <= columns) return OneLine(text);
  const std::vector<Glyph> glyphs = Glyphs(text);
  int room = columns - 3;
  std::string head;
  for (auto glyph = glyphs.begin(); room - glyph->columns >= 2 * columns / 3 - 2; ++glyph) {
    head += glyph->text;
    room -= glyph->columns;
  }
  auto tail = glyphs.end();
  while (room >= tail[-1].columns) room -= (--tail)->columns;
  head += "...";
  for (; tail != glyphs.end(); ++tail) head += tail->text;
  return head;
}

std::string ListWithin(std::span<const std::string> items, int columns) {
  if (items.empty()) return "";
  const auto rest = [&](size_t shown) {
    return shown == items.size() ? "" : absl::StrCat(", +", items.size() - shown, " more");
  };
  std::string list = Shorten(items[0], columns - Columns(rest(1)));
  size_t shown = 1;
  for (; shown < items.size(); ++shown) {
    const std::string longer = absl::StrCat(list, ", ", OneLine(items[shown]));
    if (Columns(longer + rest(shown + 1)) > columns) break;
    list = longer;
  }
  return list + rest(shown);
}

std::vector<std::string> Wrap(std::string_view text, int columns) {
  std::vector<std::string> lines;
  const std::vector<std::string> words = absl::StrSplit(std::string(text), ' ');
  for (const std::string& whole : words) {
    const std::string word = Shorten(whole, columns);
    if (!lines.empty() && Columns(lines.back()) + 1 + Columns(word) <= columns) {
      absl::StrAppend(&lines.back(), " ", word);
    } else {
      lines.push_back(word);
    }
  }
  return lines;
}

std::string Counted(int64_t count, const char* noun) {
  const char* const plural = std::string_view(noun).ends_with("ch") ? "es" : "s";
  return absl::StrCat(count, " ", noun, count == 1 ? "" : plural);
}

std::string FormatBytes(double bytes) {
  return Scaled(bytes, 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}

std::string FormatFlops(double flops) {
  return Scaled(flops, 1000, {"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"});
}

std::string FormatSeconds(double seconds) {
  return Scaled(seconds * 1e9, 1000, {"ns", "us", "ms", "s"});
}

}  // namespace subjit::report
