// Sizes, and what the Builder checks, simplifies and folds.

#include "compiler/builder/builder.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>

#include "compiler/ir/text.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace subjit::ir {
namespace {

using ops::Value;

TEST(DimTest, ArithmeticKeepsWhatIsKnown) {
  const Dim length = Dim::Varying(96);
  EXPECT_EQ(ToString(length * 384), "36864?");
  EXPECT_EQ((length * 384 + 128).multiple_of(), 128);
  EXPECT_EQ(ToString(FloorDiv(length * 384, length)), "384");
  EXPECT_EQ(ToString(length * 0), "0");
  EXPECT_EQ(ToString(Unify(length, 96)), "96");
  EXPECT_EQ(ExactDiv(length, 32), std::nullopt);
}

TEST(DimTest, DivisionRoundsAsNamedAndNothingOverflows) {
  constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
  EXPECT_EQ(FloorDiv(-7, 2), -4);
  EXPECT_EQ(CeilDiv(-7, 2), -3);
  EXPECT_EQ(FloorDiv(7, 0), 0);
  EXPECT_EQ(Dim(kLargest) * 3, kLargest);
  EXPECT_EQ(FloorDiv(-kLargest - 1, -1), kLargest);
}

class BuilderTest : public testing::Test {
 protected:
  Value Input(const Dims& dims, DType dtype = DType::kFloat32) {
    return builder_.Parameter({dtype, dims}, inputs_++);
  }

  std::string Text(Value output) { return ToString(builder_.Finish({output}).value()); }

  // The literal that `value` has become, with "?" after each element that varies.
  static std::string Folded(Value value) {
    const std::string text = ToString(Function{.instructions = {value.instruction()}});
    const size_t start = text.find('{');
    return start == std::string::npos ? text : text.substr(start, text.find('}') + 1 - start);
  }

  Builder builder_;
  int inputs_ = 0;
};

TEST_F(BuilderTest, SharesEqualInstructionsAndDropsDeadOnes) {
  const Value x = Input({4});
  Log(x);
  EXPECT_EQ(Text(Exp(x) + Exp(x)),
            "%0: float32[4] = parameter 0\n"
            "%1: float32[4] = Exp %0\n"
            "%2: float32[4] = Add %1 %1\n"
            "return %2\n");
}

TEST_F(BuilderTest, ViewsCompose) {
  const Value x = Input({4, 10});
  EXPECT_EQ(Text(Reverse(Transpose(Slice(x, 1, 1, 3, 2), {1, 0}), 0)),
            "%0: float32[4,10] = parameter 0\n"
            "%1: float32[3,4] = view [i1,5+-2*i0] %0\n"
            "return %1\n");
}

TEST_F(BuilderTest, LayoutsThatCancelVanish) {
  const Value x = Input({2, 3, 4});
  EXPECT_EQ(Transpose(Transpose(x, {1, 2, 0}), {2, 0, 1}).id(), x.id());
  EXPECT_EQ(ops::Reshape(Unsqueeze(ops::Reshape(x, {6, 4}), 1), {2, 3, 4}).id(), x.id());
  EXPECT_EQ(ops::Concat({Slice(x, 1, 0, 0), x}, 1).id(), x.id());
  EXPECT_EQ(PadAxis(x, 1, 0, 0, 7).id(), x.id());
}

TEST_F(BuilderTest, DropsOnlyExactIdentities) {
  const Value x = Input({4});
  for (Value same : {x * 1, 1 * x, x / 1, x + -0.0, x - 0.0, -(-x)}) EXPECT_EQ(same.id(), x.id());
  for (Value other : {x + 0.0, x - -0.0, 0.0 - x, 1 / x}) EXPECT_NE(other.id(), x.id());
  EXPECT_TRUE((x * 0).instruction().Is<Elementwise>());
  EXPECT_EQ((x / 8).id(), (x * 0.125).id());
  EXPECT_EQ((x / 3).instruction().As<Elementwise>()->fn, Fn::kDiv);
}

TEST_F(BuilderTest, AVaryingOneIsNoIdentity) {
  const Value x = Input({4});
  EXPECT_NE((x * Dim::Varying(1)).id(), x.id());
}

TEST_F(BuilderTest, SkipsACastOnlyIfItLosesNothing) {
  const Value x = Input({4});
  EXPECT_EQ(Cast(Cast(x, DType::kFloat64), DType::kFloat32).id(), x.id());
  EXPECT_NE(Cast(Cast(x, DType::kFloat16), DType::kFloat32).id(), x.id());
  const Value i = Input({4}, DType::kInt8);
  EXPECT_NE(Cast(Cast(i, DType::kUInt16), DType::kInt64).id(), Cast(i, DType::kInt64).id());
}

TEST_F(BuilderTest, ComputesBeforeABroadcast) {
  const Value y = Exp(Broadcast(Input({3}), {100, 3}));
  ASSERT_TRUE(y.instruction().Is<View>());
  EXPECT_EQ(Describe(y.operand(0)), "float32[1,3]");
}

TEST_F(BuilderTest, AGatherOfKnownPositionsIsAView) {
  const Value x = Input({5, 3});
  EXPECT_EQ(Take(x, 0, WrapIndices(builder_.Integer(-2), 5)).id(),
            Squeeze(Slice(x, 0, 3, 1), 0).id());
  EXPECT_EQ(Take(x, 0, builder_.Iota(4)).id(), Slice(x, 0, 0, 4).id());
  Take(x, 0, builder_.Iota(6));
  EXPECT_THAT(builder_.status(), StatusIs(absl::StatusCode::kOutOfRange, "5 is not in [0, 4]"));
}

TEST_F(BuilderTest, NothingReadsAnEmptyTensor) {
  const Value empty = Input({3, 0});
  const Value largest = ops::Reduce(Fn::kMax, Exp(empty), {1});
  const Value product = ops::Dot(empty, Input({0, 2}));
  constexpr double kLowest = -std::numeric_limits<double>::infinity();
  EXPECT_THAT(builder_.Resolve(largest).value().value,
              TensorEq(Floats({3}, {kLowest, kLowest, kLowest})));
  EXPECT_THAT(builder_.Resolve(product).value().value,
              TensorEq(Floats({3, 2}, {0, 0, 0, 0, 0, 0})));
}

TEST_F(BuilderTest, FoldingTracksWhichElementsVary) {
  const Value shape = builder_.Integers({2, Dim::Varying(100), 384}, {3});
  EXPECT_EQ(Folded(Reverse(shape, 0) * 2), "{768,200?,4}");
  EXPECT_EQ(Folded(Unsqueeze(Take(shape, 0, builder_.Integer(1)), 0)), "{100?}");
  EXPECT_EQ(Folded(Unsqueeze(Take(shape, 0, builder_.Integer(2)), 0)), "{384}");
  EXPECT_EQ(Folded(ops::Reshape(ops::Concat({shape, shape}, 0), {3, 2})),
            "{2,100?,384,2,100?,384}");
  EXPECT_EQ(Folded(ops::Reduce(Fn::kMul, shape, {0})), "{76800?}");
}

TEST_F(BuilderTest, ResolvesWhatItDoesNotFold) {
  const Value total = Sum(builder_.Iota(1000), {0});
  EXPECT_TRUE(total.instruction().Is<Reduce>());
  EXPECT_EQ(builder_.Resolve(total).value().value.GetInt(0), 499500);
  EXPECT_FALSE(builder_.Resolve(total + Input({}, DType::kInt64)));
  EXPECT_FALSE(builder_.Resolve(Sum(builder_.Iota(int64_t{1} << 32), {0})));
  EXPECT_THAT(builder_.status(), FailsWith("the limit is"));
}

TEST_F(BuilderTest, AReshapeLearnsWhichSizesAreFixed) {
  const Value x = Input({Dim::Varying(100), 384});
  const Value y = ops::Reshape(x, {Dim::Varying(100), 12, Dim::Varying(32)});
  EXPECT_TRUE(y.dim(0).varies());
  EXPECT_TRUE(y.dim(2).Is(32));
}

TEST_F(BuilderTest, KeepsTheFirstError) {
  const Value bad = Input({2}) + Input({3});
  EXPECT_THAT(builder_.Finish({Transpose(bad, {5})}), FailsWith("do not broadcast"));
}

TEST(TypeCheckTest, NamesEachMistake) {
  const auto error = [](Value (*build)(Value x)) {
    Builder builder;
    build(builder.Parameter({DType::kFloat32, {2, 3}}, 0));
    return builder.status();
  };
  EXPECT_THAT(error([](Value x) { return x + Cast(x, DType::kInt32); }), FailsWith("one dtype"));
  EXPECT_THAT(error([](Value x) { return Not(x); }), FailsWith("not defined"));
  EXPECT_THAT(error([](Value x) { return Slice(x, 1, 1, 2, 2); }), FailsWith("outside"));
  EXPECT_THAT(error([](Value x) { return ops::Reshape(x, {5}); }), FailsWith("number of elements"));
  EXPECT_THAT(error([](Value x) { return Sum(x, {1, 1}); }), FailsWith("repeated"));
  EXPECT_THAT(error([](Value x) { return ops::Dot(x, x); }), FailsWith("inner dimensions"));
  EXPECT_THAT(error([](Value x) { return Take(x, 0, x); }), FailsWith("must be integers"));
  EXPECT_THAT(error([](Value x) { return Broadcast(x, {int64_t{1} << 62, 2, 3}); }),
              FailsWith("float32[4611686018427387904,2,3]"));
}

}  // namespace
}  // namespace subjit::ir
