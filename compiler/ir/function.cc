#include "compiler/ir/function.h"

#include <algorithm>
#include <array>
#include <limits>

namespace subjit::ir {

bool Literal::is_symbolic() const { return std::ranges::any_of(sizes, &Dim::is_symbolic); }

Dim Literal::operator[](int64_t index) const {
  if (!varies(index)) return value.GetInt(index);
  return sizes[index].is_symbolic() ? sizes[index] : Dim::Varying(value.GetInt(index));
}

const char* Name(Attention::Weights weights) {
  constexpr std::array kNames = {"scores", "softmax", "softmax_or_zero", "softmax_unless_nan"};
  return kNames[static_cast<int>(weights)];
}

Tensor Identity(Fn combine, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (combine == Fn::kAnd) return Tensor::OfInts(dtype, {}, std::array<int64_t, 1>{-1});
  double value = 0;
  if (combine == Fn::kMul) value = 1;
  // An infinity saturates to an integer's extreme.
  if (combine == Fn::kMin) value = kInfinity;
  if (combine == Fn::kMax && dtype != DType::kBool) value = -kInfinity;
  return Tensor::OfDoubles(dtype, {}, std::array{value});
}

}  // namespace subjit::ir
