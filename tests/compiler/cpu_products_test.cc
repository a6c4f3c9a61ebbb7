// Which operands of a product the CPU copies before it multiplies.

#include <string>
#include <vector>

#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/compiler/plans.h"

namespace subjit {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// The steps of a' * b.
std::vector<std::string> Gradient(int rows, int depth, int columns) {
  return Summaries(CompileText(absl::Substitute(
      "(float[$1,$0] a, float[$1,$2] b) => (float[$0,$2] y) { y = Gemm<transA=1>(a, b) }", rows,
      depth, columns)));
}

TEST(CpuProducts, ATransposedOperandIsCopiedOnlyForSeveralPanels) {
  EXPECT_THAT(Gradient(96, 128, 256),
              ElementsAre(HasSubstr("transposed tiles"), StartsWith("contraction")));
  EXPECT_THAT(Gradient(96, 128, 128), ElementsAre(StartsWith("contraction")));
}

TEST(CpuProducts, ADeepPanelIsBlockedForTheFirstCacheAndSparesTheCopy) {
  EXPECT_THAT(Gradient(384, 1024, 384),
              ElementsAre(Not(HasSubstr("transposed tiles")), HasSubstr("blocked in depth")));
  EXPECT_THAT(
      Gradient(384, 1024, 1024),
      ElementsAre(StartsWith("map"), HasSubstr("transposed tiles"), HasSubstr("blocked in depth")));
}

TEST(CpuProducts, AMatrixIsNotPackedForAFewRows) {
  const auto steps = [](int rows) {
    return Summaries(CompileText(absl::Substitute(
        "(float[$0,1024] a, float[1024,1024] b) => (float[$0,1024] y) { y = Gemm<transB=1>(a, b) }",
        rows)));
  };
  for (const int rows : {1, 4, 8}) EXPECT_THAT(steps(rows), ElementsAre(HasSubstr("lanes along")));
  for (const int rows : {9, 512}) EXPECT_THAT(steps(rows), ElementsAre(HasSubstr("filled")));
  EXPECT_THAT(steps(513), ElementsAre(StartsWith("map"), StartsWith("contraction")));
}

TEST(CpuProducts, ManyRowsShareAPackedPanel) {
  const auto steps = [](int rows) {
    return Summaries(CompileText(absl::Substitute(
        "(float[$0,64] a, float[64,384] b) => (float[$0,384] y) { y = MatMul(a, b) }", rows)));
  };
  EXPECT_THAT(steps(128), ElementsAre(StartsWith("contraction")));
  EXPECT_THAT(steps(1024), ElementsAre(StartsWith("map"), StartsWith("contraction")));
}

TEST(CpuProducts, LongSumsRunAlongTheAxisThatFillsPanels) {
  EXPECT_THAT(Gradient(64, 4096, 21), ElementsAre(HasSubstr("x64 register tiles along i0")));
  EXPECT_THAT(Gradient(64, 128, 21), ElementsAre(StartsWith("map"), HasSubstr("along i1")));
}

}  // namespace
}  // namespace subjit
