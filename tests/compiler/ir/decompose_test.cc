#include "compiler/transforms/decompose.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "compiler/builder/builder.h"
#include "compiler/reference/evaluator.h"
#include "gtest/gtest.h"
#include "tests/compiler/ir/composite_cases.h"

namespace subjit::ir {
namespace {

using Direction = Convolution::Direction;

Tensor Direct(const CompositeCase& test) {
  return Evaluate(test.function, test.arguments).value()[0];
}

Tensor Decomposed(const CompositeCase& test) {
  const Function function = transforms::Decompose(test.function).value();
  for (const Instruction& instruction : function.instructions) {
    EXPECT_FALSE(instruction.Is<Convolution>());
  }
  return Evaluate(function, test.arguments).value()[0];
}

double InnerProduct(const Tensor& a, const Tensor& b) {
  double sum = 0;
  for (int64_t i = 0; i < a.size(); ++i) sum += a.GetDouble(i) * b.GetDouble(i);
  return sum;
}

std::vector<double> Elements(const Tensor& tensor) {
  std::vector<double> elements(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) elements[i] = tensor.GetDouble(i);
  return elements;
}

// One channel, with input [1, 2, 3, 4, 5], stride 2 and one element of padding.
ConvolutionForm SmallForm(const std::vector<double>& weight, const std::vector<double>& output) {
  const auto row = [](const std::vector<double>& values) {
    return Tensor::OfDoubles(DType::kFloat32, {1, 1, static_cast<int64_t>(values.size())}, values);
  };
  return {.convolution = {.strides = {2}, .dilations = {1}, .padding = {1}},
          .input = row({1, 2, 3, 4, 5}),
          .weight = row(weight),
          .output = row(output)};
}

TEST(ConvolutionTest, EachDirectionOfAWorkedExample) {
  const ConvolutionForm form = SmallForm({1, 10, 100}, {1, 2, 3});
  EXPECT_EQ(Elements(Direct(form.Case(Direction::kForward))), (std::vector<double>{210, 432, 54}));
  EXPECT_EQ(Elements(Direct(form.Case(Direction::kBackwardData))),
            (std::vector<double>{10, 102, 20, 203, 30}));
  EXPECT_EQ(Elements(Direct(form.Case(Direction::kBackwardWeight))),
            (std::vector<double>{16, 22, 10}));
}

TEST(ConvolutionTest, DirectionsAreDerivativesOfOneForm) {
  for (int seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    const ConvolutionForm form = RandomConvolutionForm(seed, DType::kFloat64);
    const double value = InnerProduct(Direct(form.Case(Direction::kForward)), form.output);
    EXPECT_NEAR(InnerProduct(Direct(form.Case(Direction::kBackwardData)), form.input), value,
                1e-10);
    EXPECT_NEAR(InnerProduct(Direct(form.Case(Direction::kBackwardWeight)), form.weight), value,
                1e-10);
  }
}

TEST(DecomposeTest, ConvolutionsAgreeWithTheReference) {
  for (const CompositeCase& test : ConvolutionCases(/*seeds=*/60)) {
    SCOPED_TRACE(test.name);
    ExpectClose(Decomposed(test), Direct(test));
  }
}

TEST(DecomposeTest, BackwardDataKeepsAnInfinityWithinItsWindow) {
  const CompositeCase test = SmallForm({1, 1, 1}, {INFINITY, 2, 3}).Case(Direction::kBackwardData);
  EXPECT_EQ(Elements(Decomposed(test)), (std::vector<double>{INFINITY, INFINITY, 2, 5, 3}));
}

TEST(DecomposeTest, BackwardDataMultipliesNoInsertedZeros) {
  Builder builder;
  const ops::Value output = builder.Parameter({DType::kFloat32, {1, 32, 100}}, 0);
  const ops::Value weight = builder.Parameter({DType::kFloat32, {32, 16, 16}}, 1);
  const Convolution upsample = {Direction::kBackwardData, 1, {8}, {1}, {4}};
  const Function function =
      transforms::Decompose(
          builder.Finish({ops::Convolution(output, weight, upsample, {1, 16, 800})}).value())
          .value();
  int64_t products = 0;
  for (const Instruction& dot : function.instructions) {
    if (!dot.Is<Dot>()) continue;
    const Dims& left = function[dot.operands[0]].type.dims;
    const Dim depth = Product(std::span(left).last(dot.As<Dot>()->contracted_rank));
    products += (dot.type.size() * depth).value();
  }
  EXPECT_EQ(products, 100 * 32 * 16 * 16);
}

TEST(DecomposeTest, BackwardDataKeepsAWeightThatIsNotFiniteToItsResults) {
  for (int seed = 0; seed < 200; ++seed) {
    ConvolutionForm form = RandomConvolutionForm(seed, DType::kFloat32);
    std::vector<double> weights = Elements(form.weight);
    weights.front() = INFINITY;
    weights.back() = NAN;
    form.weight = Tensor::OfDoubles(DType::kFloat32, form.weight.shape(), weights);
    const CompositeCase test = form.Case(Direction::kBackwardData);
    SCOPED_TRACE(test.name);
    ExpectClose(Decomposed(test), Direct(test));
  }
}

TEST(DecomposeTest, SortsAgreeWithTheReference) {
  for (const CompositeCase& test : SortCases()) {
    SCOPED_TRACE(test.name);
    ExpectClose(Decomposed(test), Direct(test));
  }
}

TEST(DecomposeTest, KeepsTheSource) {
  Builder builder;
  const ops::Value x = builder.Parameter({DType::kFloat32, {2, 100}}, 0);
  builder.set_source(7);
  const Function function =
      transforms::Decompose(builder.Finish({ops::Sort(x, 100, false)}).value()).value();
  for (const Instruction& instruction : function.instructions) {
    if (!instruction.operands.empty()) {
      EXPECT_EQ(instruction.source, 7);
    }
  }
}

}  // namespace
}  // namespace subjit::ir
