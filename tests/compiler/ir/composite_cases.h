// Seeded convolutions and sorts, for the tests of their decomposition and of their compiled code.

#ifndef SUBJIT_TESTS_COMPILER_IR_COMPOSITE_CASES_H_
#define SUBJIT_TESTS_COMPILER_IR_COMPOSITE_CASES_H_

#include <string>
#include <vector>

#include "compiler/ir/function.h"
#include "graph/tensor.h"

namespace subjit::ir {

// A function with one output.
struct CompositeCase {
  std::string name;
  Function function;
  std::vector<Tensor> arguments;
};

// A convolution with all three of its tensors.
struct ConvolutionForm {
  Convolution convolution;
  Tensor input;
  Tensor weight;
  Tensor output;
  bool channels_last = false;  // Of all three.

  // Computes one of the tensors from the other two.
  CompositeCase Case(Convolution::Direction direction) const;
};

// It has 1 to 3 spatial axes, with groups, strides, dilations, and padding of either sign.
ConvolutionForm RandomConvolutionForm(int seed, DType dtype, bool channels_last = false);

// Each direction for each seed. The seeds take turns at the layouts and at float32, float16 and
// int32. After them come sums that a float16 accumulator would get wrong.
std::vector<CompositeCase> ConvolutionCases(int seeds);

// Every dtype and every algorithm, on data with ties, extremes, signed zeros and NaNs.
std::vector<CompositeCase> SortCases();

// Integers must be equal. Floats may differ by one rounding, and by the order of a float32 sum.
void ExpectClose(const Tensor& got, const Tensor& want);

}  // namespace subjit::ir

#endif  // SUBJIT_TESTS_COMPILER_IR_COMPOSITE_CASES_H_
