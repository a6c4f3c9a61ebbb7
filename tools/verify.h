// Comparing an output with the reference evaluator's, or another engine's.

#ifndef SUBJIT_TOOLS_VERIFY_H_
#define SUBJIT_TOOLS_VERIFY_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "subjit/subjit.hpp"

namespace subjit::tools {

struct Verdict {
  bool matches = false;
  std::string detail;
  std::optional<double> error = {};  // The relative L2 error, unless they differ in another way.
  double tolerance = 0;
  size_t not_finite = 0;  // In a match, the elements where both have a NaN or an infinity.
};

// The coarsest rounding inside a model, from the finest to the coarsest.
enum class Precision : uint8_t { kFloat32, kFloat16, kBFloat16, kQuantized };

Precision PrecisionOf(GraphView model);

// Integers, bools, NaNs and infinities must be equal. Over the finite floats, the relative L2 error
// must be within `tolerance`, whose default goes by the dtype and by `precision`. The bytes that a
// model quantizes to count as floats. `source` says whose `want` is.
Verdict Compare(const Tensor& got, const Tensor& want, std::optional<double> tolerance,
                Precision precision = Precision::kFloat32,
                const std::string& source = "the reference");

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_VERIFY_H_
