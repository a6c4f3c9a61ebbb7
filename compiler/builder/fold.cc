#include "compiler/builder/fold.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "compiler/reference/evaluator.h"
#include "support/status.h"

namespace subjit::ir {
namespace {

bool AnyInGeometry(const Instruction& instruction, bool (Dim::*test)() const) {
  const auto any = [&](const Dims& dims) { return std::ranges::any_of(dims, test); };
  if (any(instruction.type.dims)) return true;
  if (const auto* pad = instruction.As<Pad>()) return any(pad->before);
  const auto* view = instruction.As<View>();
  return view != nullptr &&
         (any(view->offsets) || std::ranges::any_of(view->terms, test, &View::Term::step));
}

bool HasVaryingGeometry(const Instruction& instruction) {
  return AnyInGeometry(instruction, &Dim::varies);
}

// Whether it only gives its operand another shape, as most of a model's shape arithmetic does.
bool KeepsElements(const Instruction& instruction, std::span<const Literal> operands) {
  const bool views_one_element =
      instruction.Is<View>() && operands[0].value.size() == 1 && instruction.type.size().Is(1);
  return (views_one_element || instruction.Is<Reshape>()) && !HasVaryingGeometry(instruction);
}

// The operands [first, last) whose elements an instruction only moves. The others steer it, and
// have the result's dims.
std::optional<std::pair<size_t, size_t>> MovedOperands(const Instruction& instruction) {
  const auto* elementwise = instruction.As<Elementwise>();
  if (elementwise != nullptr && elementwise->fn == Fn::kSelect) return std::pair(1, 3);
  if (instruction.Is<Gather>()) return std::pair(0, 1);
  if (instruction.Is<View>() || instruction.Is<Reshape>() || instruction.Is<Pad>() ||
      instruction.Is<Concat>()) {
    return std::pair(0, instruction.operands.size());
  }
  return std::nullopt;
}

bool HoldsSizes(DType dtype) { return dtype == DType::kInt64 || dtype == DType::kInt32; }

// Nothing for a function that Dims lack.
std::optional<Dim> ApplyToSizes(Fn fn, Dim a, Dim b) {
  switch (fn) {
    case Fn::kCast:
      return a;
    case Fn::kNeg:
      return -a;
    case Fn::kAbs:
      return a < 0 ? -a : a;
    case Fn::kAdd:
      return a + b;
    case Fn::kSub:
      return a - b;
    case Fn::kMul:
      return a * b;
    case Fn::kDiv:
      return TruncateDiv(a, b);
    case Fn::kRem:
      return a - TruncateDiv(a, b) * b;
    case Fn::kMax:
      return Max(a, b);
    case Fn::kMin:
      return Min(a, b);
    case Fn::kEqual:
      return a == b ? 1 : 0;
    case Fn::kLess:
      return a < b ? 1 : 0;
    case Fn::kLessEqual:
      return a <= b ? 1 : 0;
    default:
      return std::nullopt;
  }
}

// The function of an elementwise instruction, or of a reduction to one element, if Dims have it.
std::optional<Fn> SizeFunction(const Instruction& instruction, std::span<const Literal> operands) {
  std::optional<Fn> fn;
  if (const auto* elementwise = instruction.As<Elementwise>()) fn = elementwise->fn;
  if (const auto* reduce = instruction.As<Reduce>(); reduce && instruction.type.size().Is(1))
    fn = reduce->combine;
  const bool is_known = fn && ApplyToSizes(*fn, 1, 1) && HoldsSizes(operands[0].value.dtype()) &&
                        (HoldsSizes(instruction.type.dtype) || IsComparison(*fn));
  return is_known ? fn : std::nullopt;
}

// Nothing if an element wraps round.
std::optional<std::vector<Dim>> ComputeSizes(Fn fn, std::span<const Literal> operands,
                                             const Tensor& result) {
  std::vector<Dim> sizes;
  for (int64_t i = 0; i < result.size(); ++i) {
    Dim size = *ApplyToSizes(fn, operands[0][i], operands.size() > 1 ? operands[1][i] : 1);
    if (operands.size() < Info(fn).arity) {
      size = operands[0][0];
      for (int64_t k = 1; k < operands[0].value.size(); ++k)
        size = *ApplyToSizes(fn, size, operands[0][k]);
    }
    // A formula never wraps, and a Dim saturates.
    const int64_t most = result.dtype() == DType::kInt32 ? std::numeric_limits<int32_t>::max()
                                                         : std::numeric_limits<int64_t>::max() - 1;
    const bool fits = !size.is_symbolic() || (size >= -most && size <= most);
    if (!fits || size.example() != result.GetInt(i)) return std::nullopt;
    sizes.push_back(size);
  }
  return sizes;
}

// Runs `instruction` with each moved element's position in a list of their Dims in its place.
absl::StatusOr<std::vector<Dim>> MoveSizes(Instruction instruction,
                                           std::span<const Literal> operands, size_t first,
                                           size_t last) {
  std::vector<Dim> all;
  std::vector<Tensor> tensors;
  for (const Literal& operand : operands) tensors.push_back(operand.value);
  for (size_t k = first; k < last; ++k) {
    SUBJIT_ASSIGN_OR_RETURN(tensors[k], Tensor::Allocate(DType::kInt64, tensors[k].shape()));
    for (int64_t i = 0; i < tensors[k].size(); ++i) {
      tensors[k].SetInt(i, std::ssize(all));
      all.push_back(operands[k].varies(i) ? operands[k].sizes[i] : 0);
    }
  }
  instruction.type.dtype = DType::kInt64;
  SUBJIT_ASSIGN_OR_RETURN(const Tensor positions, Evaluate(instruction, tensors));
  std::vector<Dim> sizes;
  for (int64_t i = 0; i < positions.size(); ++i) sizes.push_back(all[positions.GetInt(i)]);
  return sizes;
}

absl::StatusOr<std::vector<Dim>> ResultSizes(const Instruction& instruction,
                                             std::span<const Literal> operands,
                                             const Tensor& result) {
  const bool geometry_varies = HasVaryingGeometry(instruction);
  if (!geometry_varies && std::ranges::all_of(operands, &std::vector<Dim>::empty, &Literal::sizes))
    return std::vector<Dim>();
  if (const std::optional<Fn> fn = SizeFunction(instruction, operands);
      fn && std::ranges::any_of(operands, &Literal::is_symbolic)) {
    if (std::optional<std::vector<Dim>> sizes = ComputeSizes(*fn, operands, result))
      return *std::move(sizes);
  }
  const auto [first, last] = MovedOperands(instruction).value_or(std::pair(0, 0));
  std::vector<Dim> sizes(result.size());
  if (first < last) {
    SUBJIT_ASSIGN_OR_RETURN(sizes, MoveSizes(instruction, operands, first, last));
  }
  const auto mark = [&](size_t i) {
    if (!sizes[i].varies()) sizes[i] = Dim::Varying(0);
  };
  for (size_t k = 0; k < operands.size(); ++k) {
    if (first <= k && k < last) continue;
    for (size_t i = 0; i < operands[k].sizes.size(); ++i) {
      static_cast<void>(operands[k].sizes[i].value());  // The result depends on it.
      if (i < sizes.size() && operands[k].varies(static_cast<int64_t>(i))) mark(i);
    }
  }
  const bool mixes = first == last && !instruction.Is<Elementwise>();
  for (size_t i = 0; (geometry_varies || mixes) && i < sizes.size(); ++i) mark(i);
  return sizes;
}

}  // namespace

bool HasSymbolicGeometry(const Instruction& instruction) {
  return AnyInGeometry(instruction, &Dim::is_symbolic);
}

bool FoldPinsSizes(const Instruction& instruction, std::span<const Literal> operands) {
  const auto [first, last] = MovedOperands(instruction).value_or(std::pair(0, 0));
  const auto any_symbolic = [](std::span<const Literal> some) {
    return std::ranges::any_of(some, &Literal::is_symbolic);
  };
  return (any_symbolic(operands.first(first)) || any_symbolic(operands.subspan(last))) &&
         !SizeFunction(instruction, operands);
}

absl::StatusOr<Literal> Fold(const Instruction& instruction, std::span<const Literal> operands) {
  if (const auto* literal = instruction.As<Literal>()) return *literal;
  if (KeepsElements(instruction, operands)) {
    const Tensor& x = operands[0].value;
    return Literal{{x.dtype(), ToShape(instruction.type.dims), x.storage()}, operands[0].sizes};
  }
  absl::InlinedVector<Tensor, 3> tensors;
  for (const Literal& operand : operands) tensors.push_back(operand.value);
  Literal result;
  SUBJIT_ASSIGN_OR_RETURN(result.value, Evaluate(instruction, tensors));
  SUBJIT_ASSIGN_OR_RETURN(result.sizes, ResultSizes(instruction, operands, result.value));
  if (!AnyVaries(result.sizes)) result.sizes.clear();
  return result;
}

}  // namespace subjit::ir
