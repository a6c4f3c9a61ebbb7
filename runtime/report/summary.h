// The lines that an explanation opens with.

#ifndef SUBJIT_RUNTIME_REPORT_SUMMARY_H_
#define SUBJIT_RUNTIME_REPORT_SUMMARY_H_

#include <string>
#include <vector>

#include "runtime/report/explanation.h"

namespace subjit::report {

// The first is a title. None is wider than `columns`.
std::vector<std::string> Summarize(const Explanation& explanation, int columns);

}  // namespace subjit::report

#endif  // SUBJIT_RUNTIME_REPORT_SUMMARY_H_
