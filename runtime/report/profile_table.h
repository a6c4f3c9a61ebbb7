// A profile as two tables for a terminal: by kernel, and by op type.

#ifndef SUBJIT_RUNTIME_REPORT_PROFILE_TABLE_H_
#define SUBJIT_RUNTIME_REPORT_PROFILE_TABLE_H_

#include <string>

#include "runtime/report/profile_totals.h"

namespace subjit::report {

inline constexpr int kFewestColumns = 60;

// No line is wider than `columns`, which is at least kFewestColumns.
std::string FormatProfile(const ProfileTotals& totals, int runs, int columns);

}  // namespace subjit::report

#endif  // SUBJIT_RUNTIME_REPORT_PROFILE_TABLE_H_
