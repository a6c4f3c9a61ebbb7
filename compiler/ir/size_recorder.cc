#include "compiler/ir/size_recorder.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/ir/polynomial.h"

namespace subjit {
namespace {

using Wide = Polynomial::Wide;
using Variable = Polynomial::Variable;
using Formula = SizeRules::Formula;
using Op = Formula::Op;
using Id = int32_t;  // Of a polynomial.

constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
constexpr size_t kMostTermsOfProduct = 256;
constexpr int64_t kMostScale = 1 << 10;  // Of the divisors that one comparison looks through.

thread_local SizeRecorder* current = nullptr;

Wide RoundDown(Wide a, Wide b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }

int64_t Narrow(Wide value) {
  return static_cast<int64_t>(std::clamp<Wide>(value, kLowest, kHighest));
}

}  // namespace

class SizeRecorder::Algebra {
 public:
  const Polynomial& operator[](Id id) const { return polynomials_[id]; }

  Id Intern(Polynomial polynomial) {
    if (!polynomial.is_modest() && !polynomial.is_constant()) return GiveUp();
    const auto [entry, is_new] = ids_.try_emplace(polynomial, polynomials_.size());
    if (is_new) polynomials_.push_back(std::move(polynomial));
    return entry->second;
  }

  Id Constant(int64_t value) {
    const auto known = constants_.find(value);
    return known != constants_.end() ? known->second
                                     : constants_[value] = Intern(Polynomial(value));
  }

  Id Input(int64_t example) {
    inputs_.push_back(static_cast<Variable>(variables_.size()));
    variables_.push_back(
        {.definition = {.op = Op::kInput, .number = std::ssize(inputs_) - 1}, .example = example});
    return Intern(Polynomial::Of(inputs_.back()));
  }

  // Without the variables that have been eliminated.
  Id Normal(Id id) {
    if (!has_eliminated_) return id;
    if (const auto known = normal_.find(id); known != normal_.end()) return known->second;
    Polynomial sum;
    for (const Polynomial::Term& term : polynomials_[id].terms()) {
      Polynomial product(term.coefficient);
      for (const Variable variable : term.monomial) {
        const std::optional<Id> replacement = variables_[variable].replacement;
        product = polynomials_[Multiply(
            product, replacement ? polynomials_[Normal(*replacement)] : Polynomial::Of(variable))];
      }
      sum = sum + product;
    }
    const Id normal = Intern(std::move(sum));
    return normal_[id] = normal;
  }

  Id Apply(Operation operation, Id a, Id b) {
    const std::tuple key = {operation, a, b};
    if (const auto known = results_.find(key); known != results_.end())
      return Normal(known->second);
    const Id result = Compute(operation, a, b);
    return Normal(results_[key] = result);
  }

  // Guards a - b >= least.
  void RecordAtLeast(Id a, Id b, int64_t least, bool is_needed) {
    if (!asked_.emplace(a, b, is_needed ? kNeeded : kPreferred, least).second) return;
    const std::optional<Linear> difference = AsLinear(polynomials_[a] - polynomials_[b]);
    if (!difference) return;
    Interval& interval =
        is_needed ? guards_[difference->part].needed : guards_[difference->part].preferred;
    const Wide excess = difference->constant - least;
    if (difference->scale > 0) {
      interval.low = std::max(interval.low, Narrow(-RoundDown(excess, difference->scale)));
    } else {
      interval.high = std::min(interval.high, Narrow(RoundDown(excess, -difference->scale)));
    }
  }

  void RecordUnequal(Id a, Id b) {
    if (!asked_.emplace(a, b, kUnequal, 0).second) return;
    const std::optional<Linear> difference = AsLinear(polynomials_[a] - polynomials_[b]);
    if (difference && difference->constant % difference->scale == 0) {
      guards_[difference->part].excluded.insert(Narrow(-difference->constant / difference->scale));
    }
  }

  void RecordEqual(Id a, Id b) {
    RecordAtLeast(a, b, 0, /*is_needed=*/true);
    RecordAtLeast(b, a, 0, /*is_needed=*/true);
  }

  // After RecordEqual. Of total - past - new it eliminates total, whose sign no other term has.
  void Solve(Id a, Id b) {
    const Polynomial difference = polynomials_[a] - polynomials_[b];
    if (difference.is_constant()) return;
    const Polynomial zero = *difference.DividedBy(Polynomial(difference.content()));
    const Polynomial::Term* best = nullptr;
    int fewest = 0;
    for (const Polynomial::Term& term : zero.terms()) {
      if (term.monomial.size() != 1 || term.coefficient * term.coefficient != 1) continue;
      int alike = 0;
      int uses = 0;
      for (const Polynomial::Term& other : zero.terms()) {
        alike += !other.monomial.empty() && (other.coefficient < 0) == (term.coefficient < 0);
        uses += static_cast<int>(std::ranges::count(other.monomial, term.monomial[0]));
      }
      if (uses == 1 && (best == nullptr || alike < fewest))
        std::tie(best, fewest) = std::pair(&term, alike);
    }
    if (best == nullptr) return Entangle(zero);
    const Variable variable = best->monomial[0];
    const Id replacement = Intern(Polynomial::Of(variable) - zero * Polynomial(best->coefficient));
    // Quotients and extremes of it keep it, and so no longer look like their equals.
    for (VariableInfo& other : variables_) {
      if (other.definition.op == Op::kInput) continue;
      other.is_entangled |=
          Mentions(other.definition.a, variable) || Mentions(other.definition.b, variable);
    }
    if (variables_[variable].is_entangled) Entangle(polynomials_[replacement]);
    variables_[variable].replacement = replacement;
    has_eliminated_ = true;
    normal_.clear();
  }

  bool has_pinned() const { return has_pinned_; }

  void Pin(Id id, int64_t value) {
    has_pinned_ = true;
    RecordEqual(id, Constant(value));
    Entangle(polynomials_[id]);
    ForEachVariable(polynomials_[id], [](VariableInfo& variable) { variable.is_pinned = true; });
  }

  // Whether guards may tie a - b to 0 in a way that its form does not show.
  bool IsEntangled(Id a, Id b) {
    bool is_entangled = false;
    ForEachVariable(polynomials_[a] - polynomials_[b],
                    [&](VariableInfo& variable) { is_entangled |= variable.is_entangled; });
    return is_entangled;
  }

  // Whether a - b is negative for some remainders of its quotients, whatever the sizes are. It lets
  // each quotient take its worst remainder, from the newest on, since those may be of older ones.
  bool FailsForSomeRemainder(Id a, Id b) {
    if (variables_.size() == inputs_.size()) return false;
    const auto [known, is_new] = hangs_on_remainder_.try_emplace(std::pair(a, b));
    if (!is_new) return known->second;
    Polynomial least = polynomials_[a] - polynomials_[b];
    for (Wide scale = 1; least.is_modest() && scale < kMostScale;) {
      Variable newest = -1;
      for (const Polynomial::Term& term : least.terms())
        newest = std::max(newest, term.monomial.empty() ? -1 : term.monomial[0]);
      if (newest < 0 || variables_[newest].definition.op != Op::kFloorDiv) break;
      const Formula quotient = variables_[newest].definition;
      const Wide divisor = polynomials_[quotient.b].constant();
      if (!polynomials_[quotient.b].is_constant() || divisor < 1 || divisor >= kMostScale) break;
      Polynomial factor;
      for (Polynomial::Term term : least.terms()) {
        if (term.monomial.empty() || term.monomial[0] != newest) continue;
        term.monomial.erase(term.monomial.begin());
        factor = factor + Polynomial(std::move(term));
      }
      const Polynomial remainder(IsNeverNegative(factor) ? divisor - 1 : 0);
      least = (least - factor * Polynomial::Of(newest)) * Polynomial(divisor) +
              polynomials_[Multiply(factor, polynomials_[quotient.a] - remainder)];
      scale *= divisor;
      if (IsNeverNegative(Polynomial(-scale) - least)) return known->second = true;
    }
    return false;
  }

  int64_t Typical(Id id) {
    if (const auto known = typical_.find(id); known != typical_.end()) return known->second;
    int64_t sum = 0;
    for (const Polynomial::Term& term : polynomials_[id].terms()) {
      int64_t product = Narrow(term.coefficient);
      for (const Variable variable : term.monomial)
        product = Narrow(Wide{product} * TypicalOf(variable));
      sum = Narrow(Wide{sum} + product);
    }
    return typical_[id] = sum;
  }

  FormulaId Export(Id id) {
    if (const auto known = exported_.find(id); known != exported_.end()) return known->second;
    FormulaId sum = Add({.number = Narrow(polynomials_[id].constant())});
    for (const Polynomial::Term& term : polynomials_[id].terms()) {
      if (term.monomial.empty()) continue;
      FormulaId product = ExportVariable(term.monomial[0]);
      for (size_t i = 1; i < term.monomial.size(); ++i)
        product = Add({Op::kMul, product, ExportVariable(term.monomial[i])});
      const bool is_bare = term.coefficient == 1 && polynomials_[id].terms().size() == 1;
      sum = is_bare ? product : Add({Op::kMulAdd, product, sum, Narrow(term.coefficient)});
    }
    return exported_[id] = sum;
  }

  SizeRules Finish(bool& is_exact) {
    for (const auto& [id, guard] : guards_) ExportGuard(id, guard);
    std::vector<int64_t> examples;
    for (const Variable input : inputs_) {
      const Id required = Normal(Intern(Polynomial::Of(input)));
      const VariableInfo& info = variables_[input];
      rules_.inputs.push_back({info.example, Export(required),
                               !info.is_pinned && Mentions(required, input), info.is_pinned});
      examples.push_back(info.example);
    }
    std::vector<int64_t> values;
    is_exact = !has_given_up_ && rules_.Check(examples, values) == Fit::kPlanned;
    if (is_exact) return std::move(rules_);
    SizeRules pinned;
    for (FormulaId i = 0; i < examples.size(); ++i) {
      pinned.formulas.push_back({.op = Op::kInput, .number = i});
      pinned.guards.push_back({i, examples[i], examples[i]});
      pinned.inputs.push_back({.example = examples[i], .required = i, .is_pinned = true});
    }
    return pinned;
  }

 private:
  struct VariableInfo {
    Formula definition;   // Its operands are polynomials.
    int64_t example = 0;  // Of an input.
    std::optional<Id> replacement;
    bool is_entangled = false;
    bool is_pinned = false;
    bool is_never_negative = false;
  };

  struct Interval {
    int64_t low = kLowest;
    int64_t high = kHighest;
  };

  struct Guard {
    Interval needed;
    Interval preferred;
    std::set<int64_t> excluded;
  };

  // scale * part + constant, where the part has no common factor and a positive lead. All guards
  // on one part come to one interval.
  struct Linear {
    Id part;
    Wide scale;
    Wide constant;
  };

  enum Question : uint8_t { kNeeded, kPreferred, kUnequal };

  Id GiveUp() {
    has_given_up_ = true;
    return Constant(1);
  }

  std::optional<Linear> AsLinear(const Polynomial& polynomial) {
    if (polynomial.is_constant()) return std::nullopt;
    const Polynomial rest = polynomial - Polynomial(polynomial.constant());
    const Wide scale = rest.terms().front().coefficient < 0 ? -rest.content() : rest.content();
    return Linear{Intern(*rest.DividedBy(Polynomial(scale))), scale, polynomial.constant()};
  }

  Id Multiply(const Polynomial& a, const Polynomial& b) {
    return a.terms().size() * b.terms().size() > kMostTermsOfProduct ? GiveUp() : Intern(a * b);
  }

  Id Compute(Operation operation, Id a, Id b) {
    const Polynomial& x = polynomials_[a];
    const Polynomial& y = polynomials_[b];
    if (operation == Operation::kAdd) return Intern(x + y);
    if (operation == Operation::kSub) return Intern(x - y);
    if (operation == Operation::kMul) return Multiply(x, y);
    if (operation == Operation::kFloorDiv) return Quotient(a, b);
    const bool is_max = operation == Operation::kMax;
    if (IsNeverNegative(x - y)) return is_max ? a : b;
    if (IsNeverNegative(y - x)) return is_max ? b : a;
    const bool is_never_negative = is_max ? IsNeverNegative(x) || IsNeverNegative(y)
                                          : IsNeverNegative(x) && IsNeverNegative(y);
    return Define({is_max ? Op::kMax : Op::kMin, std::min(a, b), std::max(a, b)},
                  is_never_negative);
  }

  // The terms that a positive constant divides stay outside the quotient.
  Id Quotient(Id a, Id b) {
    const Polynomial& divisor = polynomials_[b];
    if (divisor.terms().empty()) return GiveUp();
    if (std::optional<Polynomial> exact = polynomials_[a].DividedBy(divisor))
      return Intern(*std::move(exact));
    Polynomial whole;
    for (const Polynomial::Term& term : polynomials_[a].terms()) {
      if (divisor.is_constant() &&
          (term.monomial.empty() || term.coefficient % divisor.constant() == 0)) {
        whole =
            whole + Polynomial({term.monomial, RoundDown(term.coefficient, divisor.constant())});
      }
    }
    const Polynomial rest = polynomials_[a] - whole * divisor;
    if (rest.is_constant() && divisor.is_constant()) return Intern(whole);
    const Id part =
        Define({Op::kFloorDiv, Intern(rest), b}, IsNeverNegative(rest) && IsNeverNegative(divisor));
    return Intern(whole + polynomials_[part]);
  }

  Id Define(const Formula& definition, bool is_never_negative) {
    const auto [entry, is_new] = defined_.try_emplace(
        std::tuple(definition.op, definition.a, definition.b), variables_.size());
    if (is_new)
      variables_.push_back({.definition = definition, .is_never_negative = is_never_negative});
    const bool is_entangled =
        IsEntangled(definition.a, Constant(0)) || IsEntangled(definition.b, Constant(0));
    variables_[entry->second].is_entangled |= is_entangled;
    return Intern(Polynomial::Of(entry->second));
  }

  // By its coefficients, and the least value that the guards so far leave each variable.
  bool IsNeverNegative(const Polynomial& polynomial) {
    Wide least = 0;
    for (const Polynomial::Term& term : polynomial.terms()) {
      Wide product = term.coefficient;
      if (product < 0 && !term.monomial.empty()) return false;
      for (const Variable variable : term.monomial) {
        const auto guard = guards_.find(Intern(Polynomial::Of(variable)));
        const int64_t low = guard == guards_.end() ? kLowest : guard->second.needed.low;
        if (low < 0 && !variables_[variable].is_never_negative) return false;
        if (low < 1) product = 0;
      }
      least += product;
    }
    return least >= 0;
  }

  template <typename Visit>
  void ForEachVariable(const Polynomial& polynomial, const Visit& visit) {
    for (const Polynomial::Term& term : polynomial.terms()) {
      for (const Variable variable : term.monomial) visit(variables_[variable]);
    }
  }

  void Entangle(const Polynomial& polynomial) {
    ForEachVariable(polynomial, [](VariableInfo& variable) { variable.is_entangled = true; });
  }

  bool Mentions(Id id, Variable wanted) {
    bool found = false;
    ForEachVariable(polynomials_[id], [&](const VariableInfo& variable) {
      const Formula& definition = variable.definition;
      found = found || &variable == &variables_[wanted] ||
              (definition.op != Op::kInput &&
               (Mentions(definition.a, wanted) || Mentions(definition.b, wanted)));
    });
    return found;
  }

  int64_t TypicalOf(Variable variable) {
    const Formula definition = variables_[variable].definition;
    int64_t value = variables_[variable].example;
    if (definition.op != Op::kInput) {
      subjit::Compute(definition, Typical(definition.a), Typical(definition.b), value);
      return value;
    }
    const auto top = static_cast<int64_t>(std::bit_ceil<uint64_t>(
        std::max<int64_t>(std::abs(std::clamp(value, -kHighest / 4, kHighest / 4)), 1)));
    const int64_t sign = value < 0 ? -1 : 1;
    const Id size = Intern(Polynomial({{variable}, sign}));
    if (value == 0 || value > top || value < -top) {
      RecordAtLeast(Constant(value), Intern(Polynomial::Of(variable)), 0, /*is_needed=*/false);
      RecordAtLeast(Intern(Polynomial::Of(variable)), Constant(value), 0, /*is_needed=*/false);
      return value;
    }
    RecordAtLeast(Constant(top), size, 0, /*is_needed=*/false);
    RecordAtLeast(size, Constant(top / 2), 1, /*is_needed=*/false);
    return sign * (top - top / 4);
  }

  FormulaId Add(const Formula& formula) {
    const auto [entry, is_new] = formula_ids_.try_emplace(
        std::tuple(formula.op, formula.a, formula.b, formula.number), rules_.formulas.size());
    if (is_new) rules_.formulas.push_back(formula);
    return entry->second;
  }

  FormulaId ExportVariable(Variable variable) {
    const Formula definition = variables_[variable].definition;
    if (definition.op == Op::kInput) return Add(definition);
    return Add({definition.op, Export(definition.a), Export(definition.b)});
  }

  void ExportGuard(Id id, const Guard& guard) {
    const auto& [needed, preferred, excluded] = guard;
    if (needed.low > kLowest || needed.high < kHighest)
      rules_.guards.push_back({Export(id), needed.low, needed.high});
    if (preferred.low > needed.low || preferred.high < needed.high) {
      rules_.guards.push_back(
          {Export(id), preferred.low, preferred.high, /*excludes=*/false, Fit::kRight});
    }
    for (const int64_t value : excluded) {
      if (needed.low <= value && value <= needed.high)
        rules_.guards.push_back({Export(id), value, value, /*excludes=*/true});
    }
  }

  std::deque<Polynomial> polynomials_;
  absl::flat_hash_map<Polynomial, Id> ids_;
  std::vector<VariableInfo> variables_;
  std::vector<Variable> inputs_;
  absl::flat_hash_map<std::tuple<Op, Id, Id>, Variable> defined_;
  std::map<Id, Guard> guards_;
  bool has_eliminated_ = false;
  bool has_given_up_ = false;
  bool has_pinned_ = false;

  // A model's layers ask the same things over and over.
  absl::flat_hash_map<int64_t, Id> constants_;
  absl::flat_hash_map<Id, Id> normal_;
  absl::flat_hash_map<Id, int64_t> typical_;
  absl::flat_hash_map<std::pair<Id, Id>, bool> hangs_on_remainder_;
  absl::flat_hash_map<std::tuple<Operation, Id, Id>, Id> results_;
  absl::flat_hash_set<std::tuple<Id, Id, Question, int64_t>> asked_;

  SizeRules rules_;
  absl::flat_hash_map<Id, FormulaId> exported_;
  absl::flat_hash_map<std::tuple<Op, FormulaId, FormulaId, int64_t>, FormulaId> formula_ids_;
};

SizeRecorder::SizeRecorder()
    : algebra_(std::make_unique<Algebra>()), outer_(std::exchange(current, this)) {}
SizeRecorder::~SizeRecorder() { current = outer_; }

SizeRecorder* SizeRecorder::Current() { return current; }

Id SizeRecorder::Intern(Dim dim) {
  return dim.is_symbolic() ? algebra_->Normal(Dim::kNone - 1 - dim.reference_)
                           : algebra_->Constant(dim.example());
}

Dim SizeRecorder::WithPolynomial(Dim dim, Id id) {
  const Polynomial& polynomial = (*algebra_)[id];
  if (polynomial.is_constant()) return dim.example();
  const int64_t content = Narrow(polynomial.content());
  // A coefficient may come from a pinned size, and a kernel that knew its factors would not be
  // shared.
  if (!algebra_->has_pinned() && content % dim.multiple_of() == 0)
    dim = Dim::Varying(dim.example(), content);
  dim.reference_ = Dim::kNone - 1 - id;
  return dim;
}

Dim SizeRecorder::Input(int64_t example) {
  return WithPolynomial(Dim::Varying(example), algebra_->Input(example));
}

FormulaId SizeRecorder::Export(Dim dim) {
  if (!dim.is_symbolic()) return kNoFormula;
  const Id id = Intern(dim);
  return (*algebra_)[id].is_constant() ? kNoFormula : algebra_->Export(id);
}

SizeRules SizeRecorder::Finish(bool& is_exact) { return algebra_->Finish(is_exact); }

Dim SizeRecorder::Apply(Operation operation, Dim a, Dim b, Dim result) {
  return WithPolynomial(result, algebra_->Apply(operation, Intern(a), Intern(b)));
}

Dim SizeRecorder::AsExtent(Dim dim) {
  RecordOrder(1, dim, /*is_needed=*/true);
  RecordOrder(2, dim, /*is_needed=*/false);
  return WithPolynomial(dim, Intern(dim));
}

// A size that varies must not look like 0 or 1, or change its sign.
int64_t SizeRecorder::Typical(Dim dim) {
  const Id id = Intern(dim);
  if ((*algebra_)[id].is_constant()) return dim.example();
  const int64_t typical = algebra_->Typical(id);
  return dim.example() < 0 ? std::clamp<int64_t>(typical, -kHighest, -2)
                           : std::max<int64_t>(typical, 2);
}

bool SizeRecorder::Same(Dim a, Dim b) {
  const Id x = Intern(a);
  const Id y = Intern(b);
  if (x == y) return true;
  if (!algebra_->IsEntangled(x, y)) return false;
  algebra_->RecordEqual(x, y);
  return true;
}

bool SizeRecorder::Divides(Dim a, Dim b) {
  const Polynomial& divisor = (*algebra_)[Intern(a)];
  return !divisor.terms().empty() && (*algebra_)[Intern(b)].DividedBy(divisor).has_value();
}

bool SizeRecorder::AtMost(Dim a, Dim b) {
  if (algebra_->FailsForSomeRemainder(Intern(b), Intern(a))) return false;
  const bool holds = a.example() <= b.example();
  RecordOrder(a, b, holds);
  return holds;
}

void SizeRecorder::RecordEquality(Dim a, Dim b) {
  const Id x = Intern(a);
  const Id y = Intern(b);
  if (x == y) return;
  if (a.example() != b.example()) return algebra_->RecordUnequal(x, y);
  algebra_->RecordEqual(x, y);
  algebra_->Solve(x, y);
}

void SizeRecorder::RecordOrder(Dim a, Dim b, bool is_needed) {
  if (a.example() <= b.example()) {
    algebra_->RecordAtLeast(Intern(b), Intern(a), 0, is_needed);
  } else {
    algebra_->RecordAtLeast(Intern(a), Intern(b), 1, is_needed);
  }
}

void SizeRecorder::Pin(Dim dim) {
  if (dim.is_symbolic()) algebra_->Pin(Intern(dim), dim.example());
}

}  // namespace subjit
