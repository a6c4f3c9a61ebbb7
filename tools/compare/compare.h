// subjit compare: runs a model in subjit and in ONNX Runtime, and reports results, times and
// memory.

#ifndef SUBJIT_TOOLS_COMPARE_COMPARE_H_
#define SUBJIT_TOOLS_COMPARE_COMPARE_H_

#include "tools/request.h"

namespace subjit::tools {

// Throws after the report if the results differ.
void CompareEngines(const Request& request);

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_COMPARE_COMPARE_H_
