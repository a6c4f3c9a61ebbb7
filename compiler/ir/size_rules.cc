#include "compiler/ir/size_rules.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"

namespace subjit {
namespace {

using Op = SizeRules::Formula::Op;

bool HasOperands(const SizeRules::Formula& formula) {
  return formula.op != Op::kConstant && formula.op != Op::kInput;
}

// The formulas of an arena nest deeply, but no guard is about those.
std::string Format(const SizeRules& rules, FormulaId id) {
  const SizeRules::Formula& formula = rules.formulas[id];
  if (!HasOperands(formula))
    return absl::StrCat(formula.op == Op::kInput ? "s" : "", formula.number);
  const std::string a = Format(rules, formula.a);
  const std::string b = Format(rules, formula.b);
  if (formula.op == Op::kMul) return absl::StrCat(a, "*", b);
  if (formula.op == Op::kMulAdd) {
    return absl::StrCat(formula.number == 1 ? "" : absl::StrCat(formula.number, "*"), a,
                        b == "0" ? "" : " + " + b);
  }
  return absl::StrCat(formula.op == Op::kFloorDiv ? "div("
                      : formula.op == Op::kMin    ? "min("
                                                  : "max(",
                      a, ", ", b, ")");
}

}  // namespace

bool Compute(const SizeRules::Formula& formula, int64_t a, int64_t b, int64_t& value) {
  switch (formula.op) {
    case Op::kMulAdd:
      return !__builtin_mul_overflow(a, formula.number, &value) &&
             !__builtin_add_overflow(value, b, &value);
    case Op::kMul:
      return !__builtin_mul_overflow(a, b, &value);
    case Op::kFloorDiv:
      if (a == std::numeric_limits<int64_t>::min()) return false;
      value = b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
      return true;
    case Op::kMin:
      value = std::min(a, b);
      return true;
    case Op::kMax:
      value = std::max(a, b);
      return true;
    default:
      value = formula.number;
      return true;
  }
}

bool SizeRules::Evaluate(std::span<const int64_t> sizes, std::vector<int64_t>& values) const {
  if (sizes.size() != inputs.size()) return false;
  values.resize(formulas.size());
  for (size_t i = 0; i < formulas.size(); ++i) {
    const Formula& formula = formulas[i];
    if (formula.op == Op::kInput) {
      values[i] = sizes[formula.number];
    } else if (!Compute(formula, values[formula.a], values[formula.b], values[i])) {
      return false;
    }
  }
  return true;
}

Fit SizeRules::Check(std::span<const int64_t> sizes, std::vector<int64_t>& values) const {
  if (!Evaluate(sizes, values)) return Fit::kNone;
  Fit fit = Fit::kPlanned;
  for (const Guard& guard : guards) {
    const int64_t value = values[guard.formula];
    if ((guard.low <= value && value <= guard.high) == guard.excludes)
      fit = std::min(fit, guard.if_broken);
  }
  return fit;
}

bool IsWellFormed(const SizeRules& rules) {
  const auto below = [](int64_t position, size_t count) {
    return position >= 0 && position < count;
  };
  const size_t count = rules.formulas.size();
  for (size_t i = 0; i < count; ++i) {
    const SizeRules::Formula& formula = rules.formulas[i];
    const size_t limit = HasOperands(formula) ? i : count;
    if (!below(formula.a, limit) || !below(formula.b, limit) ||
        (formula.op == Op::kInput && !below(formula.number, rules.inputs.size()))) {
      return false;
    }
  }
  return std::ranges::all_of(rules.guards,
                             [&](const auto& guard) { return below(guard.formula, count); }) &&
         std::ranges::all_of(rules.inputs,
                             [&](const auto& input) { return below(input.required, count); });
}

std::string ToString(const SizeRules& rules) {
  std::string text;
  for (const auto& [formula, low, high, excludes, if_broken] : rules.guards) {
    absl::StrAppend(&text, if_broken == Fit::kNone ? "needs " : "prefers ");
    if (low < high && low > std::numeric_limits<int64_t>::min())
      absl::StrAppend(&text, low, " <= ");
    text += Format(rules, formula);
    if (high < std::numeric_limits<int64_t>::max())
      absl::StrAppend(&text, low < high ? " <= " : excludes ? " != " : " == ", high);
    text += "\n";
  }
  return text;
}

}  // namespace subjit
