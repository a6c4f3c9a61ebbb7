#include "tests/support/graphs.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"
namespace subjit {
TEST(Import, ReadsAConstant) {
  const Graph graph =
      ParseGraph("(float x) => (float[2] y) <float[2] w = {1.0, 2.0}> { y = Mul(x, w) }");
  EXPECT_THAT(*graph.values[FindValue(graph, "w")].data, TensorEq(Floats({2}, {1, 2})));
  EXPECT_THAT(Tensor::Allocate(DType::kBool, {-1}), FailsWith("negative"));
  ASSERT_OK_AND_ASSIGN(Tensor t, Tensor::Allocate(DType::kBool, {1}));
}
}  // namespace subjit
