// Tensors for tests.
//
//   EXPECT_THAT(result, TensorEq(Floats({2, 2}, {1, 2, 3, 4})));
//   EXPECT_THAT(result, TensorNear(expected, /*relative=*/1e-5, /*absolute=*/1e-7));

#ifndef SUBJIT_TESTS_SUPPORT_TENSORS_H_
#define SUBJIT_TESTS_SUPPORT_TENSORS_H_

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "graph/tensor.h"

namespace subjit {

Tensor Floats(const Shape& shape, const std::vector<double>& values, DType dtype = DType::kFloat32);
Tensor Ints(const Shape& shape, const std::vector<int64_t>& values, DType dtype = DType::kInt64);

// Uniform in [low, high), converted to `dtype`. A bool is true half of the time.
Tensor RandomTensor(DType dtype, const Shape& shape, uint32_t seed, double low = -1,
                    double high = 1);

// The first difference in words, or nothing. Integers must be equal, and a NaN matches a NaN. With
// no tolerance at all, the sign of a zero counts.
std::string Difference(const Tensor& got, const Tensor& want, double relative, double absolute);

void PrintTo(const Tensor& tensor, std::ostream* out);

MATCHER_P3(TensorNear, want, relative, absolute, "") {
  const std::string difference = Difference(arg, want, relative, absolute);
  *result_listener << difference;
  return difference.empty();
}

inline auto TensorEq(const Tensor& want) { return TensorNear(want, 0.0, 0.0); }

}  // namespace subjit

#endif  // SUBJIT_TESTS_SUPPORT_TENSORS_H_
