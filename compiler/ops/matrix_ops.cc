// Matrix products.

#include <vector>

#include "compiler/ops/einsum.h"
#include "compiler/ops/op_context.h"
#include "compiler/ops/op_families.h"

namespace subjit::ops {
namespace {

Value BuildEinsum(OpContext& op) {
  // One product rounds once by itself.
  const bool is_one_product = op.input_count() == 2;
  std::vector<Value> operands;
  operands.reserve(op.input_count());
  for (int i = 0; i < op.input_count(); ++i) {
    operands.push_back(is_one_product ? op.Input(i) : op.WideInput(i));
  }
  return op.Narrow(Einsum(op.String("equation"), operands));
}

Value Scale(Value x, float factor) {
  if (factor == 1) return x;
  return IsFloat(x.dtype()) ? x * factor : Cast(Cast(x, DType::kFloat64) * factor, x.dtype());
}

Value BuildGemm(OpContext& op) {
  Value a = op.WideInput(0);
  Value b = op.WideInput(1);
  if (a.rank() != 2 || b.rank() != 2) {
    return op.Invalid("A and B must be matrices, but are ", Describe(a), " and ", Describe(b));
  }
  if (op.Flag("transA")) a = Transpose(a, {1, 0});
  if (op.Flag("transB")) b = Transpose(b, {1, 0});
  Value y = Scale(MatMul(a, b), op.Float("alpha", 1));
  const float beta = op.Float("beta", 1);
  if (op.HasInput(2) && beta != 0) y = y + Broadcast(Scale(op.WideInput(2), beta), y.dims());
  return op.Narrow(y);
}

Value BuildMatMul(OpContext& op) { return MatMul(op.Input(0), op.Input(1)); }

constexpr OpInfo kOps[] = {
    {"Einsum", Since(12), {1, kAnyNumber}, kNumbers, BuildEinsum},
    {"Gemm", Since(6), {2, 3}, kNumbers, BuildGemm},
    {"MatMul", Since(1), {2, 2}, kNumbers, BuildMatMul},
};

}  // namespace

std::span<const OpInfo> MatrixOps() { return kOps; }

}  // namespace subjit::ops
