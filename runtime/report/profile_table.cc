#include "runtime/report/profile_table.h"

#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "runtime/report/text.h"

namespace subjit::report {
namespace {

constexpr int kNamesIndent = 8;

std::string Share(double seconds, double total) {
  return absl::StrFormat("%.1f%%", total > 0 ? 100 * seconds / total : 0);
}

// Runs may differ in their calls.
std::string Calls(double calls) {
  return absl::StrFormat("%.*f", std::abs(calls - std::round(calls)) < 0.05 ? 0 : 1, calls);
}

// In billions a second.
std::string Rate(double amount, double seconds) {
  const double rate = seconds > 0 ? amount / seconds / 1e9 : 0;
  return absl::StrFormat("%.*f", rate < 1000 ? 1 : 0, rate);
}

std::string Paragraph(const std::string& text, int columns) {
  std::string lines;
  for (const std::string& line : Wrap(text, columns)) absl::StrAppend(&lines, line, "\n");
  return lines;
}

std::string KernelTable(const std::vector<ProfileRow>& rows, double total, int columns) {
  std::string table = " share  calls     each  GFLOP/s    GB/s  ops, and nodes\n";
  for (const ProfileRow& row : rows) {
    std::string line =
        absl::StrFormat("%6s %6s %8s %8s %7s  ", Share(row.seconds, total), Calls(row.calls),
                        FormatSeconds(row.seconds / row.calls), Rate(row.work.flops, row.seconds),
                        Rate(row.work.bytes, row.seconds));
    line += ListWithin(row.fused.ops, columns - Columns(line));
    std::vector<std::string> quoted;
    for (const std::string& name : row.fused.names) quoted.push_back(Quoted(name));
    const std::string names = ListWithin(quoted, columns - kNamesIndent);
    const bool fits = Columns(line) + 1 + Columns(names) <= columns;
    const std::string space = fits ? " " : "\n" + std::string(kNamesIndent, ' ');
    absl::StrAppend(&table, line, names.empty() ? "" : space, names, "\n");
  }
  return table;
}

std::string OpTable(const std::vector<ProfileRow>& rows, double total, int columns) {
  std::string table = " share  calls     time  part of  op type\n";
  for (const ProfileRow& row : rows) {
    const bool leads = row.calls > 0;
    const std::string numbers =
        absl::StrFormat("%6s %6s %8s %8s  ", leads ? Share(row.seconds, total) : "-",
                        leads ? Calls(row.calls) : "-", leads ? FormatSeconds(row.seconds) : "-",
                        Share(row.fused_seconds, total));
    absl::StrAppend(&table, numbers, ListWithin(row.fused.ops, columns - Columns(numbers)), "\n");
  }
  return table;
}

}  // namespace

std::string FormatProfile(const ProfileTotals& totals, int runs, int columns) {
  const std::vector<ProfileRow> kernels = totals.ByKernel(runs);
  if (kernels.empty()) return "No kernel ran.\n";
  double total = 0;
  double calls = 0;
  for (const ProfileRow& row : kernels) {
    total += row.seconds;
    calls += row.calls;
  }
  return absl::StrCat(
      Paragraph(absl::StrCat("By kernel: ", FormatSeconds(total), " in ", Calls(calls),
                             Calls(calls) == "1" ? " call" : " calls",
                             ". Kernels with equal ops and work share a row."),
                columns),
      KernelTable(kernels, total, columns), "\n",
      Paragraph("By op type. A fused kernel's whole time goes to its leading op, the first in its "
                "row above. \"part of\" is the share of all kernels that have the op.",
                columns),
      OpTable(totals.ByOpType(runs), total, columns));
}

}  // namespace subjit::report
