// Which kernels and buffers programs share.

#include <array>
#include <random>
#include <string>
#include <vector>

#include "compiler/ir/size_recorder.h"
#include "compiler/program/arena.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/compiler/plans.h"

namespace subjit {
namespace {

constexpr char kAttention[] = R"(
  (float[S,64] x, float[64,64] wq, float[64,64] wk) => (float[S,64] y) {
    q = MatMul(x, wq)
    k = MatMul(x, wk)
    t = Transpose(k)
    s = MatMul(q, t)
    p = Softmax(s)
    y = MatMul(p, x)
  })";

TEST(Program, LengthsShareKernelsAndPackedWeights) {
  const Program first = CompileText(kAttention, 96).program;
  for (int64_t length : {2, 31, 64, 100, 128, 500}) {
    const Program other = CompileText(kAttention, length).program;
    EXPECT_EQ(other.kernels, first.kernels) << length;
    ASSERT_EQ(other.derived.size(), 2);
    EXPECT_EQ(other.derived[0].transform, first.derived[0].transform);
  }
}

TEST(Program, LayersOfDifferentSizesShareKernels) {
  const Program program = CompileText(R"(
    (float[48,64] x, float[64,256] w1, float[256,128] w2) => (float[48,128] y) {
      h = MatMul(x, w1)
      y = MatMul(h, w2)
    })")
                              .program;
  ASSERT_EQ(program.steps.size(), 2);
  EXPECT_EQ(program.steps[0].launch()->kernel, program.steps[1].launch()->kernel);
}

TEST(Program, ASingleRowUsesTheSamePackedWeights) {
  EXPECT_EQ(CompileText(kAttention, 1).program.derived.at(0).transform,
            CompileText(kAttention, 96).program.derived.at(0).transform);
}

TEST(Program, EqualLayersShareAKernelButNotTheirWeights) {
  const Program program = CompileText(kAttention, 96).program;
  EXPECT_EQ(program.steps[0].launch()->kernel, program.steps[1].launch()->kernel);
  EXPECT_THAT(program.derived[0].arguments, testing::ElementsAre(1));
  EXPECT_THAT(program.derived[1].arguments, testing::ElementsAre(2));
}

TEST(Program, ATransformTellsHowAWeightWasDerived) {
  auto transform = [](const std::string& op) {
    return CompileText("(float[8,64] x, float[64,64] w) => (float[8,64] y) { v = " + op +
                       "(w)  y = MatMul(x, v) }")
        .program.derived.back()
        .transform;
  };
  EXPECT_NE(transform("Exp"), transform("Neg"));
  EXPECT_NE(transform("Transpose"), transform("Identity"));
}

TEST(Program, AnOutputOfWeightsAloneIsWrittenInEveryRun) {
  const Program program = CompileText("(float[9] w) => (float[9] y) { y = Exp(w) }").program;
  EXPECT_EQ(program.steps.size(), 1);
  EXPECT_TRUE(program.derived.empty());
}

TEST(Arena, LiveBuffersNeverOverlapAtAnySizesAndGapsAreReused) {
  std::mt19937 random(1);
  SizeRecorder recorder;
  const std::array<Dim, 3> units = {1, AsExtent(recorder.Input(2)), AsExtent(recorder.Input(3))};
  Arena arena;
  Dims bytes;
  std::vector<int> live;
  std::vector<std::pair<int, int>> together;
  for (int step = 0; step < 400; ++step) {
    if (live.size() == 8 || (!live.empty() && random() % 2 == 0)) {
      const auto victim = live.begin() + static_cast<int>(random() % live.size());
      arena.Free(*victim);
      live.erase(victim);
      continue;
    }
    bytes.push_back(units[random() % 3] * static_cast<int64_t>(1 + random() % 30));
    const int buffer = arena.Allocate(bytes.back());
    for (const int other : live) together.emplace_back(buffer, other);
    live.push_back(buffer);
  }
  const Arena::Layout layout = arena.Finish();
  EXPECT_LE(layout.bytes.example(), 2 * 8 * 90);

  // The gap between two buffers, on either side, and the room above each.
  std::vector<std::array<Dim, 2>> gaps;
  const auto end = [&](int buffer) { return layout.offsets[buffer] + bytes[buffer]; };
  for (const auto& [a, b] : together) {
    gaps.push_back({layout.offsets[a] - end(b), layout.offsets[b] - end(a)});
    gaps.push_back({layout.bytes - end(a), -1});
  }
  std::vector<std::array<FormulaId, 2>> formulas;
  for (const auto& [first, second] : gaps)
    formulas.push_back({recorder.Export(first), recorder.Export(second)});
  bool is_exact = false;
  const SizeRules rules = recorder.Finish(is_exact);
  ASSERT_TRUE(is_exact);
  for (const std::array<int64_t, 2> sizes :
       {std::array<int64_t, 2>{2, 3}, {1, 1}, {1000, 2}, {2, 1000}}) {
    std::vector<int64_t> values;
    ASSERT_NE(rules.Check(sizes, values), Fit::kNone);
    for (size_t i = 0; i < gaps.size(); ++i) {
      const auto gap = [&](int side) {
        return formulas[i][side] == kNoFormula ? gaps[i][side].example()
                                               : values[formulas[i][side]];
      };
      ASSERT_GE(std::max(gap(0), gap(1)), 0);
    }
  }
}

}  // namespace
}  // namespace subjit
