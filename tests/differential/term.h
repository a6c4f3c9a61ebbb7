// Values that know how far off they may be: running error analysis, built as more nodes.
//
// A value is exact if it involves no rounding, or only the arithmetic of float32 and float64, which
// IEEE 754 fixes. Every device must give it bit for bit. Any other has a shadow in float64: the
// same formula, and a bound for each element on the error of running op by op in the graph's own
// dtypes. Where a value may have overflowed, the bound is not finite.

#ifndef SUBJIT_TESTS_DIFFERENTIAL_TERM_H_
#define SUBJIT_TESTS_DIFFERENTIAL_TERM_H_

#include <cstdint>
#include <string>
#include <vector>

#include "tests/differential/sketch.h"

namespace subjit::differential {

struct Term {
  Sketch* sketch = nullptr;
  ValueId id = kNoValue;
  DType dtype = DType::kFloat32;
  ValueId wide = kNoValue;
  ValueId bound = kNoValue;

  bool exact() const { return wide == kNoValue; }
};

using Terms = std::vector<Term>;

// Constants in the sketch of `like`: a scalar of its dtype, and an int64 vector.
Term Scalar(const Term& like, double value);
Term Ints(const Term& like, const std::vector<int64_t>& values);

// An op that does not round. Operands must be exact, as it may jump at any of them.
Term Exact(const Op& op, const Terms& operands, DType dtype);

// An op that picks elements of its operands of type `dtype`. `bound_op` picks their bounds, if the
// op itself would pick wrongly.
Term Pick(const Op& op, const Terms& operands, DType dtype, const std::string& bound_op = "");

// An op that adds up to `count` elements of its float operands, with positive weights.
Term Sum(const Op& op, const Terms& operands, int64_t count);

// An op that adds up `count` products of an element of each operand.
Term Product(const Op& op, const Term& a, const Term& b, int64_t count);

// The MatMul of attention, which may leave out a key whose weight is 0, and so a NaN in its value.
// A row of weights that are NaN may be due to such a key too, unless its `scores` have a NaN.
Term WeightedSum(const Term& weights, const Term& scores, const Term& values, int64_t count);

// A float function within 4 ULP that is monotonic, or is Sin or Cos.
Term Apply(const std::string& op, const Term& x);

// Only from an exact value, or between floats.
Term Cast(const Term& x, DType dtype);

// The same float, for a formula whose roundings an op need not share.
Term WithShadow(const Term& x);

// An op that may be as far off as `formula`, which spells it out.
Term StandIn(const Op& op, const Terms& operands, const Term& formula);

Term operator+(const Term& a, const Term& b);
Term operator-(const Term& a, const Term& b);
Term operator*(const Term& a, const Term& b);
Term operator/(const Term& a, const Term& b);
Term Abs(const Term& x);
Term Neg(const Term& x);

}  // namespace subjit::differential

#endif  // SUBJIT_TESTS_DIFFERENTIAL_TERM_H_
