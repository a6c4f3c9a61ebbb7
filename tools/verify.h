// Comparing an output with the reference evaluator's.

#ifndef SUBJIT_TOOLS_VERIFY_H_
#define SUBJIT_TOOLS_VERIFY_H_

#include <optional>
#include <string>

#include "subjit/subjit.hpp"

namespace subjit::tools {

struct Verdict {
  bool matches = false;
  std::string detail;
};

// Integers, bools, NaNs and infinities must be equal. Over the finite floats, the relative L2 error
// must be within `tolerance`, whose default goes by the dtype.
Verdict Compare(const Tensor& got, const Tensor& want, std::optional<double> tolerance);

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_VERIFY_H_
