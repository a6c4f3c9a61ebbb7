#include "compiler/fusion/rounding.h"

#include <optional>

#include "compiler/fusion/roots.h"

namespace subjit::fusion {
namespace {

std::optional<Fn> FunctionOf(const ir::Instruction& instruction) {
  if (const auto* elementwise = instruction.As<ir::Elementwise>()) return elementwise->fn;
  if (const auto* reduce = instruction.As<ir::Reduce>()) return reduce->combine;
  if (const auto* scan = instruction.As<ir::Scan>()) return scan->combine;
  return std::nullopt;
}

// Whether the result may have more digits than the operands have.
bool AddsDigits(const ir::Instruction& instruction) {
  const std::optional<Fn> fn = FunctionOf(instruction);
  if (!fn) return instruction.Is<ir::Dot>() || instruction.Is<ir::ScoreDot>();
  switch (*fn) {
    case Fn::kNeg:
    case Fn::kAbs:
    case Fn::kFloor:
    case Fn::kCeil:
    case Fn::kRound:
    case Fn::kCast:
    case Fn::kMax:
    case Fn::kMin:
    case Fn::kSelect:
      return false;
    default:
      return true;
  }
}

// Whether a float sum adds products that its own op makes, which nothing else can ask to see.
bool SumsOwnProducts(const ir::Function& function, const ir::Instruction& sum) {
  if (!sum.Is<ir::Reduce>() || FunctionOf(sum) != Fn::kAdd || !IsFloat(sum.type.dtype))
    return false;
  const ir::Instruction* terms = &function[sum.operands[0]];
  while (IsView(*terms)) terms = &function[terms->operands[0]];
  return terms->Is<ir::Elementwise>() && FunctionOf(*terms) == Fn::kMul &&
         terms->source == sum.source;
}

}  // namespace

void ChooseRoundings(ir::Function& function, const std::vector<bool>& is_output,
                     const std::vector<bool>& is_constant) {
  std::vector<int> readers(is_output.begin(), is_output.end());
  std::vector<bool> leaves_op = is_output;
  // The value must be one that its dtype can hold.
  std::vector<bool> must_fit(function.size());
  for (ir::Id id = function.size() - 1; id >= 0; --id) {
    ir::Instruction& instruction = function.instructions[id];
    const bool is_narrow = IsNarrowFloat(instruction.type.dtype);
    const bool is_cast = FunctionOf(instruction) == Fn::kCast;
    // Each launch that reads a constant computes it for itself, so it may have other readers there.
    if (is_narrow && (readers[id] > 1 || is_constant[id])) must_fit[id] = true;
    if (must_fit[id] && AddsDigits(instruction)) {
      instruction.rounding = ir::Rounding::kForReaders;
    } else if (SumsOwnProducts(function, instruction)) {
      instruction.rounding = ir::Rounding::kFusedProducts;
    }

    // A cast that other ops read ends a 16-bit chain. One within an op only prepares its
    // arithmetic.
    const bool operands_must_fit =
        is_cast ? leaves_op[id] : must_fit[id] && !AddsDigits(instruction);
    for (int i = 0; i < instruction.operands.size(); ++i) {
      const ir::Id operand = instruction.operands[i];
      if (i > 0 && operand == instruction.operands[i - 1]) continue;
      ++readers[operand];
      if (function[operand].source != instruction.source ||
          (IsView(instruction) && leaves_op[id])) {
        leaves_op[operand] = true;
      }
      if (operands_must_fit && IsNarrowFloat(function[operand].type.dtype))
        must_fit[operand] = true;
    }
  }
}

}  // namespace subjit::fusion
