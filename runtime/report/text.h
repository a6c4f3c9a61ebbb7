// Names and quantities for reports, measured in a terminal's columns.

#ifndef SUBJIT_RUNTIME_REPORT_TEXT_H_
#define SUBJIT_RUNTIME_REPORT_TEXT_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace subjit::report {

// As Printable, but it also escapes tabs, line ends and whatever else has no width of its own, such
// as a change of direction. XML allows all that is left. The functions below apply it too.
std::string OneLine(std::string_view text);

int Columns(std::string_view text);

// Replaces the middle by "...", if that is needed to fit. Names tend to differ at their ends.
std::string Shorten(std::string_view text, int columns);

// "a, b, +3 more": as many items as fit, and at least a part of the first.
std::string ListWithin(std::span<const std::string> items, int columns);

// Breaks lines at spaces, and shortens a word that fills more than one.
std::vector<std::string> Wrap(std::string_view text, int columns);

inline std::string Quoted(const std::string& name) { return '"' + name + '"'; }

std::string Counted(int64_t count, const char* noun);  // "1 kernel", "2 launches"
std::string FormatBytes(double bytes);                 // "96 B", "1.50 MiB"
std::string FormatFlops(double flops);                 // "2.31 GFLOP"
std::string FormatSeconds(double seconds);             // "850 ns", "1.23 ms"

}  // namespace subjit::report

#endif  // SUBJIT_RUNTIME_REPORT_TEXT_H_
