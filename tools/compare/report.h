// The text of `subjit compare`, made from the report that --json prints.

#ifndef SUBJIT_TOOLS_COMPARE_REPORT_H_
#define SUBJIT_TOOLS_COMPARE_REPORT_H_

#include <string>

#include "tools/compare/engine.h"

namespace subjit::tools {

std::string FormatReport(const Json& report);

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_COMPARE_REPORT_H_
