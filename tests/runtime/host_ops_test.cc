#include <cmath>
#include <cstdint>
#include <limits>
#include <string>

#include "tests/runtime/session_fixture.h"

namespace subjit {
namespace {

using testing::Not;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

TEST(If, RunsOnlyTheChosenBranch) {
  constexpr char kText[] = R"(
    (bool[] c, float[2] x, int64 i) => (float[] y) {
      y = If(c) <then_branch = t () => (float r) { r = Gather(x, i) },
                 else_branch = e () => (float[2] x) { }>
    })";
  const Tensor x = Floats({2}, {5, 7});
  EXPECT_THAT(RunText(kText, {Bool(true), x, Ints({}, {1})}), Gives(Floats({}, {7})));
  EXPECT_THAT(RunText(kText, {Bool(false), x, Ints({}, {9})}), Gives(x));
  EXPECT_THAT(RunText(kText, {Ints({2}, {1, 1}, DType::kBool), x, Ints({}, {1})}),
              FailsWith("(If): the condition must be one bool"));
}

// Doubles `x` at most `n` times while it is under `limit`, and also gives each square on the way.
constexpr char kDoubling[] = R"(
  (int64 n, bool go, float x, float limit) => (float last, float[] squares) {
    last, squares = Loop(n, go, x) <body = b (int64 i, bool c, float v) => (bool d, float w, float s) {
      w = Add(v, v)
      s = Mul(v, v)
      d = Less(w, limit)
    }>
  })";

TEST(Loop, StopsAtItsTripCountOrItsCondition) {
  const auto run = [](int64_t trips, bool go) {
    return RunText(kDoubling, {Ints({}, {trips}), Bool(go), Floats({}, {1}), Floats({}, {5})});
  };
  EXPECT_THAT(run(2, true), Gives(Floats({}, {4}), Floats({2}, {1, 4})));
  EXPECT_THAT(run(INT64_MAX, true), Gives(Floats({}, {8}), Floats({3}, {1, 4, 16})));
  EXPECT_THAT(run(0, true), Gives(Floats({}, {1}), Floats({0}, {})));
  EXPECT_THAT(run(2, false), Gives(Floats({}, {1}), Floats({0}, {})));
}

TEST(Loop, LetsACarriedValueGrowButNotASlice) {
  const auto run = [](const std::string& outputs) {
    return RunText(R"((int64 n, bool go, float[1] x) => (float[] y) {
                        )" +
                       outputs + R"( = Loop(n, go, x) <body =
                          b (int64 i, bool c, float[1] v) => (bool c, float[] w, float[] v) {
                            w = Concat<axis = 0>(v, x)
                          }>
                      })",
                   {Ints({}, {2}), Bool(true), Floats({1}, {7})});
  };
  EXPECT_THAT(run("y"), Gives(Floats({3}, {7, 7, 7})));
  EXPECT_THAT(run("last, y"), FailsWith("is both float32[1] and float32[2]"));
}

TEST(Loop, RefusesABodyThatDoesNotFit) {
  EXPECT_THAT(RunText(R"((int64 n, bool go, float x) => (float y) {
                           y = Loop(n, go, x) <body = b (int64 i, bool c) => (bool c) { }>
                         })",
                      {}),
              FailsWith("its body has 2 inputs and 1 outputs, but needs 3 and 2"));
}

TEST(Scan, FollowsItsAxesAndDirections) {
  const auto run = [](const std::string& attributes, const Tensor& x) {
    return RunText(R"((float[2] zero, float[2, T] x) => (float[2] total, float[] sums) {
                        total, sums = Scan(zero, x) <num_scan_inputs = 1, )" +
                       attributes + R"(,
                          body = b (float[2] s, float[2] v) => (float[2] t, float[2] t) { t = Add(s, v) }>
                      })",
                   {Floats({2}, {0, 0}), x});
  };
  const Tensor x = Floats({2, 3}, {1, 2, 3, 10, 20, 30});
  const Tensor total = Floats({2}, {6, 60});
  EXPECT_THAT(run("scan_input_axes = [1]", x), Gives(total, Floats({3, 2}, {1, 10, 3, 30, 6, 60})));
  EXPECT_THAT(run("scan_input_axes = [-1], scan_input_directions = [1], scan_output_axes = [-1], "
                  "scan_output_directions = [1]",
                  x),
              Gives(total, Floats({2, 3}, {6, 5, 3, 60, 50, 30})));
  EXPECT_THAT(run("scan_input_axes = [1]", Floats({2, 0}, {})),
              Gives(Floats({2}, {0, 0}), Floats({0, 2}, {})));
  EXPECT_THAT(run("scan_input_axes = [2]", x), FailsWith("axis 2 is out of range"));
  EXPECT_THAT(run("scan_input_axes = [0, 1]", x), FailsWith("must have 1 elements"));
}

TEST(NonZero, CountsNanButNotNegativeZero) {
  constexpr char kText[] = "(float[] x) => (int64[] y) { y = NonZero(x) }";
  EXPECT_THAT(RunText(kText, {Floats({2, 2}, {-0.0, kNan, 3, 0})}),
              Gives(Ints({2, 2}, {0, 1, 1, 0})));
  EXPECT_THAT(RunText(kText, {Floats({3, 0}, {})}), Gives(Ints({2, 0}, {})));
  EXPECT_THAT(RunText(kText, {Floats({}, {1})}), Gives(Ints({0, 1}, {})));
}

TEST(Compress, TakesAShortConditionButNoIndexPastTheEnd) {
  constexpr char kText[] =
      "(float[2, 3] x, bool[N] c) => (float[] y) { y = Compress<axis = -1>(x, c) }";
  const Tensor x = Floats({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(RunText(kText, {x, Ints({2}, {0, 1}, DType::kBool)}), Gives(Floats({2, 1}, {2, 5})));
  EXPECT_THAT(RunText(kText, {x, Ints({4}, {0, 0, 0, 1}, DType::kBool)}),
              FailsWith("index 3 of 3"));
}

TEST(Unique, OrdersByValueOrByFirstAppearance) {
  const auto run = [](const std::string& attributes, const Tensor& x) {
    return RunText(absl::StrCat("(", x.dtype() == DType::kUInt64 ? "uint64" : "float",
                                "[] x) => (float[] y, int64[] i, int64[] v, int64[] n) {",
                                "y, i, v, n = Unique<", attributes, ">(x) }"),
                   {x});
  };
  EXPECT_THAT(run("sorted = 1", Floats({5}, {kNan, 2, -3, kNan, 2})),
              Gives(Floats({3}, {-3, 2, kNan}), Ints({3}, {2, 1, 0}), Ints({5}, {2, 1, 0, 2, 1}),
                    Ints({3}, {1, 2, 2})));
  EXPECT_THAT(run("sorted = 1", Ints({2}, {-1, 1}, DType::kUInt64)),
              Gives(Ints({2}, {1, -1}, DType::kUInt64), Ints({2}, {1, 0}), Ints({2}, {1, 0}),
                    Ints({2}, {1, 1})));
  EXPECT_THAT(run("sorted = 0, axis = 1", Floats({2, 3}, {5, 5, 5, 2, 1, 2})),
              Gives(Floats({2, 2}, {5, 5, 2, 1}), Ints({2}, {0, 1}), Ints({3}, {0, 1, 0}),
                    Ints({2}, {2, 1})));
  EXPECT_THAT(run("axis = 1.0", Floats({1}, {1})), FailsWith("axis has the wrong type"));
}

TEST(NonMaxSuppression, KeepsTheBestOfEachClass) {
  constexpr char kText[] = R"(
    (float[] boxes, float[] scores) => (int64[] y) <int64 most = {2}, float overlap = {0.5}> {
      y = NonMaxSuppression(boxes, scores, most, overlap)
    })";
  const Tensor boxes = Floats({1, 3, 4}, {0, 0, 1, 1, 1, 1, 0, 0.1, 5, 5, 6, 6});
  EXPECT_THAT(RunText(kText, {boxes, Floats({1, 2, 3}, {0.8, 0.9, 0.1, 0.5, 0.5, kNan})}),
              Gives(Ints({3, 3}, {0, 0, 1, 0, 0, 2, 0, 1, 0})));
  EXPECT_THAT(RunText(kText, {boxes, Floats({1, 1, 2}, {1, 1})}), FailsWith("[batch,n,4]"));
}

// The mean and the standard deviation of the graph's first output.
Tensor Moments(const std::string& text, const Tensors& inputs = {}) {
  const Tensor y = RunText(text, inputs).value().at(0);
  double sum = 0;
  double squares = 0;
  for (int64_t i = 0; i < y.size(); ++i) {
    sum += y.GetDouble(i);
    squares += y.GetDouble(i) * y.GetDouble(i);
  }
  const auto count = static_cast<double>(y.size());
  return Floats({2}, {sum / count, std::sqrt(squares / count - sum * sum / count / count)});
}

auto AreAbout(double mean, double deviation) {
  return TensorNear(Floats({2}, {mean, deviation}), 0.02, 0.0);
}

TEST(RandomOps, HaveTheirDistributions) {
  const Tensor quarters = RandomTensor(DType::kFloat32, {100'000}, /*seed=*/1, 0.25, 0.25);
  EXPECT_THAT(Moments("() => (float[] y) { y = RandomNormal<shape = [100000], mean = 3.0, "
                      "scale = 2.0, seed = 1.0>() }"),
              AreAbout(3, 2));
  EXPECT_THAT(Moments("(float[] x) => (float[] y) { y = RandomUniformLike<low = 1.0, high = 13.0, "
                      "seed = 1.0>(x) }",
                      {quarters}),
              AreAbout(7, std::sqrt(12)));
  EXPECT_THAT(
      Moments("(float[] x) => (bool[] y) { y = Bernoulli<dtype = 9, seed = 1.0>(x) }", {quarters}),
      AreAbout(0.25, std::sqrt(0.25 * 0.75)));
  EXPECT_THAT(
      Moments("(float[] x) => (int32[] y) { y = Multinomial<sample_size = 100000, seed = 1.0>(x) }",
              {Floats({1, 3}, {1000, -INFINITY, 1000 + std::log(3)})}),
      AreAbout(1.5, std::sqrt(0.75)));
  EXPECT_THAT(
      Moments("(float[] x, float r, bool t) => (float[] y) { y = Dropout<seed = 1>(x, r, t) }",
              {quarters, Floats({}, {0.2}), Bool(true)}),
      AreAbout(0.25, 0.125));
}

TEST(RandomOps, ASeedRepeatsTheRunsOfASession) {
  const Graph graph =
      ParseGraph("() => (float[] y) { y = RandomUniform<shape = [8], seed = 5.0>() }");
  ASSERT_OK_AND_ASSIGN(const auto session, Open(graph));
  ASSERT_OK_AND_ASSIGN(const Tensors first, RunOn(*session, {}));
  EXPECT_THAT(RunOn(*session, {}), Not(GivesAll(first)));
  EXPECT_THAT(RunOn(*Open(graph).value(), {}), GivesAll(first));
}

}  // namespace
}  // namespace subjit
