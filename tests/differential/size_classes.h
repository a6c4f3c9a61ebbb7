// Checks that a program is, at all the sizes for which it claims so, the one that planning would
// give.

#ifndef SUBJIT_TESTS_DIFFERENTIAL_SIZE_CLASSES_H_
#define SUBJIT_TESTS_DIFFERENTIAL_SIZE_CLASSES_H_

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "graph/tensor.h"

namespace subjit::differential {

// Plans the first launch of `partitioned` for a CPU or a GPU, and again at a few other sizes. It
// generates no code. `input` gives an input by its name. Returns how many plans it compared.
absl::StatusOr<int> CheckSizeClasses(const Graph& partitioned,
                                     absl::FunctionRef<const Tensor&(const std::string&)> input,
                                     uint32_t seed);

}  // namespace subjit::differential

#endif  // SUBJIT_TESTS_DIFFERENTIAL_SIZE_CLASSES_H_
