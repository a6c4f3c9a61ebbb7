// The reference evaluator against worked values, since everything else is tested against it.

#include "compiler/reference/evaluator.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "compiler/builder/builder.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace subjit::ir {
namespace {

using ops::Value;

class EvaluatorTest : public testing::Test {
 protected:
  // A Parameter, so that nothing is folded.
  Value Given(const Tensor& tensor) {
    arguments_.push_back(tensor);
    return builder_.Parameter({tensor.dtype(), ToDims(tensor.shape())},
                              static_cast<int>(arguments_.size()) - 1);
  }

  void Expect(Value value, const Tensor& want) {
    outputs_.push_back(value);
    wanted_.push_back(want);
  }

  void TearDown() override {
    ASSERT_OK_AND_ASSIGN(const Function function, builder_.Finish(outputs_));
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> got, Evaluate(function, arguments_));
    for (size_t i = 0; i < got.size(); ++i) {
      EXPECT_THAT(got[i], TensorEq(wanted_[i])) << "expectation " << i;
    }
  }

 private:
  Builder builder_;
  std::vector<Tensor> arguments_;
  std::vector<Value> outputs_;
  std::vector<Tensor> wanted_;
};

TEST_F(EvaluatorTest, IntegersWrapAndNeverTrap) {
  const auto bytes = [](const std::vector<int64_t>& values) {
    return Ints({4}, values, DType::kInt8);
  };
  const Value a = Given(bytes({-7, 7, -128, 100}));
  const Value b = Given(bytes({2, 0, -1, 100}));
  Expect(a + b, bytes({-5, 7, 127, -56}));
  Expect(a / b, bytes({-3, 0, -128, 1}));
  Expect(a % b, bytes({-1, 0, 0, 0}));
  Expect(ops::Apply(Fn::kShr, {a, b}), bytes({-2, 7, -1, 0}));
  Expect(ops::Apply(Fn::kShl, {a, b}), bytes({-28, 7, 0, 0}));
}

// Random123's known answers for Philox2x32-10. The last is the third with a high word in its key.
TEST_F(EvaluatorTest, RandomBitsArePhilox) {
  const auto words = [](const std::vector<uint64_t>& values) {
    return Ints({4}, std::vector<int64_t>(values.begin(), values.end()), DType::kUInt64);
  };
  const Value key = Given(words({0, 0xffffffff, 0x13198a2e, 0x85a308d313198a2e}));
  const Value counter = Given(words({0, 0xffffffffffffffff, 0x85a308d3243f6a88, 0x243f6a88}));
  Expect(ops::Apply(Fn::kRandomBits, {key, counter}),
         words({0x6cd10df2ff1dae59, 0xab4fd7ad2c3f628b, 0xf62a4c12dd7ce038, 0xf62a4c12dd7ce038}));
}

TEST_F(EvaluatorTest, Uint64sUseTheirTopBit) {
  const Value x = Given(Ints({2}, {-1, 1}, DType::kUInt64));
  Expect(x > 2, Ints({2}, {1, 0}, DType::kBool));
  Expect(x / 2, Ints({2}, {std::numeric_limits<int64_t>::max(), 0}, DType::kUInt64));
  Expect(Cast(x, DType::kFloat32), Floats({2}, {0x1p64, 1}));
}

TEST_F(EvaluatorTest, ExtremesPropagateNanAndOrderZeros) {
  const Value a = Given(Floats({4}, {NAN, 1, -0.0, 0.0}));
  const Value b = Given(Floats({4}, {1, NAN, 0.0, -0.0}));
  Expect(Max(a, b), Floats({4}, {NAN, NAN, 0.0, 0.0}));
  Expect(Min(a, b), Floats({4}, {NAN, NAN, -0.0, -0.0}));
  Expect(ArgReduce(Fn::kMax, b, 0), Ints({}, {1}));
}

TEST_F(EvaluatorTest, CastsRoundOnceOrSaturate) {
  const Value x = Given(Floats({5}, {2049, -2.5, 1e10, -INFINITY, NAN}));
  Expect(Cast(x, DType::kFloat16),
         Floats({5}, {2048, -2.5, INFINITY, -INFINITY, NAN}, DType::kFloat16));
  Expect(Cast(x, DType::kInt16), Ints({5}, {2049, -2, 32767, -32768, 0}, DType::kInt16));
  Expect(Round(x), Floats({5}, {2049, -2, 1e10, -INFINITY, NAN}));
  // By way of a double, this would be a tie and round down.
  const int64_t above_tie = (int64_t{1} << 60) + (int64_t{1} << 36) + 1;
  Expect(Cast(Given(Ints({}, {above_tie})), DType::kFloat32), Floats({}, {0x1p60 + 0x1p37}));
}

TEST_F(EvaluatorTest, SumsAccumulateInDouble) {
  const Value x = Given(Floats({3}, {1e8, 1, -1e8}));
  Expect(Sum(x, {0}), Floats({}, {1}));
  Expect(ops::Dot(x, Given(Floats({3}, {1, 1, 1}))), Floats({}, {1}));
  Expect(ops::Scan(Fn::kAdd, x, 0), Floats({3}, {1e8, 1e8, 1}));
}

TEST_F(EvaluatorTest, LongFloat64SumsKeepSmallTerms) {
  std::vector<double> terms(4096, 0);
  terms[0] = 0x1p53;  // Adding 1 to it changes nothing.
  std::fill(terms.begin() + 2048, terms.end(), 1);
  const Value x = Given(Floats({4096}, terms, DType::kFloat64));
  const Value ones = Given(Floats({4096}, std::vector<double>(4096, 1), DType::kFloat64));
  const Tensor want = Floats({}, {0x1p53 + 2048}, DType::kFloat64);
  Expect(Sum(x, {0}), want);
  Expect(ops::Dot(x, ones), want);

  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Expect(Sum(Given(Floats({3}, {1, kInfinity, 1})), {0}), Floats({}, {kInfinity}));
}

TEST_F(EvaluatorTest, MovesElements) {
  const Value x = Given(Ints({2, 3}, {1, 2, 3, 4, 5, 6}));
  Expect(Transpose(x, {1, 0}), Ints({3, 2}, {1, 4, 2, 5, 3, 6}));
  Expect(Window(x, 1, 2, 2), Ints({2, 2, 2}, {1, 2, 2, 3, 4, 5, 5, 6}));
  Expect(ops::Pad(x, {1, -1}, {0, 1}, 9), Ints({3, 3}, {9, 9, 9, 2, 3, 9, 5, 6, 9}));
  Expect(ops::Concat({Slice(x, 1, 2, 1), x}, 1), Ints({2, 4}, {3, 1, 2, 3, 6, 4, 5, 6}));
  Expect(Take(x, 1, Given(Ints({2}, {2, 0}))), Ints({2, 2}, {3, 1, 6, 4}));
}

TEST_F(EvaluatorTest, ScattersInOrder) {
  const Value x = Given(Ints({3}, {10, 20, 30}));
  const Value updates = Given(Ints({3}, {1, 2, 3}));
  const Value indices = Given(Ints({3}, {2, 0, 2}));
  Expect(ops::Scatter(x, updates, {indices}), Ints({3}, {2, 20, 3}));
  Expect(ops::Scatter(x, updates, {indices}, Fn::kAdd), Ints({3}, {12, 20, 34}));
}

TEST_F(EvaluatorTest, SortsStablyWithNanLargest) {
  const Value x = Given(Floats({5}, {0.0, NAN, -0.0, INFINITY, -1}));
  Expect(ops::Sort(x, 5, /*descending=*/false), Ints({5}, {4, 0, 2, 3, 1}));
  Expect(ops::Sort(x, 4, /*descending=*/true), Ints({4}, {1, 3, 0, 2}));
}

TEST(EvaluateTest, AnIndexOutOfRangeGivesItsSource) {
  Builder builder;
  const Value x = builder.Parameter({DType::kInt64, {2}}, 0);
  builder.set_source(7);
  const Function function = builder.Finish({Take(x, 0, x)}).value();
  for (int64_t index : {-1, 2}) {
    int source = -1;
    EXPECT_THAT(
        Evaluate(function, std::vector{Ints({2}, {0, index})}, &source),
        StatusIs(absl::StatusCode::kOutOfRange, std::to_string(index) + " is not in [0, 1]"));
    EXPECT_EQ(source, 7);
  }
}

}  // namespace
}  // namespace subjit::ir
