// How a program's sizes follow from those of its arguments, and which of those it serves. It is
// plain data: a list of formulas, each over earlier ones, and guards on their values.

#ifndef SUBJIT_COMPILER_IR_SIZE_RULES_H_
#define SUBJIT_COMPILER_IR_SIZE_RULES_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "support/encoding.h"

namespace subjit {

// A position in SizeRules::formulas.
using FormulaId = int32_t;
inline constexpr FormulaId kNoFormula = -1;

// How well a program suits the sizes of a call.
enum class Fit : uint8_t {
  kNone,
  kRight,    // It gives the right results, but planning would make other choices.
  kPlanned,  // It is the program that planning would give.
};

struct SizeRules {
  struct Formula {
    enum class Op : uint8_t {
      kConstant,  // number
      kInput,     // inputs[number]
      kMulAdd,    // a * number + b
      kMul,
      kFloorDiv,  // By 0 it gives 0.
      kMin,
      kMax,
    };
    Op op = Op::kConstant;
    FormulaId a = 0;
    FormulaId b = 0;
    int64_t number = 0;
    SUBJIT_FIELDS(op, a, b, number)
  };

  // The value lies in [low, high], or if `excludes` it does not. Otherwise the fit is `if_broken`.
  struct Guard {
    FormulaId formula = 0;
    int64_t low = 0;
    int64_t high = 0;
    bool excludes = false;
    Fit if_broken = Fit::kNone;
    SUBJIT_FIELDS(formula, low, high, excludes, if_broken)
  };

  // One size of the arguments.
  struct Input {
    int64_t example = 0;  // What the program was planned for.
    // What the graph requires it to be, given the others: total = past + new. Often it is itself.
    FormulaId required = 0;
    bool is_free = false;    // It is neither given by the others nor pinned.
    bool is_pinned = false;  // Planning needed its value.
    SUBJIT_FIELDS(example, required, is_free, is_pinned)
  };

  std::vector<Formula> formulas;
  std::vector<Guard> guards;
  std::vector<Input> inputs;

  // Sets `values` to those of the formulas. It is false, and they mean nothing, if one overflows.
  bool Evaluate(std::span<const int64_t> sizes, std::vector<int64_t>& values) const;

  // Evaluates, and checks the guards.
  Fit Check(std::span<const int64_t> sizes, std::vector<int64_t>& values) const;

  SUBJIT_FIELDS(formulas, guards, inputs)
};

// Whether each formula and guard names only formulas and inputs that exist.
bool IsWellFormed(const SizeRules& rules);

// The guards, a line each, such as "needs 1 <= s0 <= 512" and "prefers 65 <= s0 <= 128".
std::string ToString(const SizeRules& rules);

// The value of a formula that is no input, from those of its operands. False if it overflows.
bool Compute(const SizeRules::Formula& formula, int64_t a, int64_t b, int64_t& value);

}  // namespace subjit

#endif  // SUBJIT_COMPILER_IR_SIZE_RULES_H_
