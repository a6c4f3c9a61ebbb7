// Matrix products and determinants.

#include <cstdint>
#include <vector>

#include "compiler/builder/loop.h"
#include "compiler/ops/onnx/einsum.h"
#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/op_context.h"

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
  // Unless a factor may bring the product back into range, 16-bit operands stay as they are.
  const float alpha = op.Float("alpha", 1);
  Value a = alpha == 1 ? op.Input(0) : op.WideInput(0);
  Value b = alpha == 1 ? op.Input(1) : op.WideInput(1);
  if (a.rank() != 2 || b.rank() != 2) {
    return op.Invalid("A and B must be matrices, but are ", Describe(a), " and ", Describe(b));
  }
  if (op.Flag("transA")) a = Transpose(a, {1, 0});
  if (op.Flag("transB")) b = Transpose(b, {1, 0});
  Value y = Scale(Widen(MatMul(a, b)), alpha);
  const float beta = op.Float("beta", 1);
  if (op.HasInput(2) && beta != 0) y = y + Broadcast(Scale(op.WideInput(2), beta), y.dims());
  return op.Narrow(y);
}

Value BuildMatMul(OpContext& op) { return MatMul(op.Input(0), op.Input(1)); }

// Gaussian elimination with partial pivoting. Each step updates the whole matrix, though only what
// lies below and right of its pivot is read again, so that all steps are alike.
Value BuildDet(OpContext& op) {
  ir::Builder& builder = op.builder();
  const Value matrices = op.WideInput(0);
  const Dim n = matrices.dim(-1);
  if (matrices.rank() < 2 || matrices.dim(-2) != n) {
    return op.Invalid("the input must hold square matrices, but is ", Describe(matrices));
  }
  const int rows = matrices.rank() - 2;
  const int columns = rows + 1;
  const Value ones =
      builder.Full(matrices.dtype(), Dims(matrices.dims().begin(), matrices.dims().end() - 2), 1);
  if (n == 0) return op.Narrow(ones);
  const Value row = builder.Positions(n, rows, matrices.rank());
  const auto step = [&](Values states, Values positions) -> LoopValues {
    const Value k = positions[0];
    const Value candidates = Select(row >= k, Abs(Take(states[0], columns, k)), -1);
    const Value best = ArgReduce(Fn::kMax, candidates, rows, kKeepDims);
    const Value swapped = Select(Equal(row, k), best, Select(Equal(row, best), k, row));
    const Value a = TakeAlong(states[0], rows, Broadcast(swapped, matrices.dims()));
    const Value top = Take(a, rows, k);
    const Value pivot = Take(top, columns, k);
    return {{a - Select(Equal(pivot, 0), 0, Take(a, columns, k) / pivot) * top,
             states[1] * Reshape(Select(Equal(best, k), pivot, -pivot), ones.dims())}};
  };
  return op.Narrow(Loop({matrices, ones}, {builder.Positions(n, 0, 2)}, step).states[1]);
}

constexpr OpInfo kOps[] = {
    {"Det", Since(11), {1, 1}, kFloats, BuildDet, {.has_loop = true}},
    {"Einsum", Since(12), {1, kAnyNumber}, kNumbers, BuildEinsum},
    {"Gemm", Since(6), {2, 3}, kNumbers, BuildGemm},
    {"MatMul", Since(1), {2, 2}, kNumbers, BuildMatMul},
};

}  // namespace

std::span<const OpInfo> MatrixOps() { return kOps; }

}  // namespace subjit::ops
