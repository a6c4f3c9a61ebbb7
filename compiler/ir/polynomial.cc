#include "compiler/ir/polynomial.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <limits>
#include <utility>

namespace subjit {

Polynomial::Polynomial(Term term) {
  if (term.coefficient != 0) terms_.push_back(std::move(term));
}

Polynomial Polynomial::Sum(std::vector<Term> terms) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) {
    return a.monomial.size() != b.monomial.size() ? a.monomial.size() > b.monomial.size()
                                                  : a.monomial > b.monomial;
  });
  Polynomial sum;
  for (Term& term : terms) {
    if (sum.terms_.empty() || sum.terms_.back().monomial != term.monomial) {
      sum.terms_.push_back(std::move(term));
    } else if ((sum.terms_.back().coefficient += term.coefficient) == 0) {
      sum.terms_.pop_back();
    }
  }
  return sum;
}

Polynomial::Wide Polynomial::constant() const {
  return !terms_.empty() && terms_.back().monomial.empty() ? terms_.back().coefficient : 0;
}

bool Polynomial::is_modest() const {
  constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
  return std::ranges::all_of(terms_, [](const Term& term) {
    return term.coefficient >= -kLargest && term.coefficient <= kLargest;
  });
}

Polynomial::Wide Polynomial::content() const {
  Wide divisor = 0;
  for (const Term& term : terms_) {
    for (Wide other = term.coefficient; other != 0;)
      divisor = std::exchange(other, divisor % other);
  }
  return divisor < 0 ? -divisor : divisor;
}

std::optional<Polynomial> Polynomial::DividedBy(const Polynomial& divisor) const {
  const Term& lead = divisor.terms_.front();
  Polynomial quotient;
  for (Polynomial rest = *this; !rest.terms_.empty();) {
    const Term& top = rest.terms_.front();
    if (top.coefficient % lead.coefficient != 0 ||
        !std::ranges::includes(top.monomial, lead.monomial, std::greater())) {
      return std::nullopt;
    }
    Term term = {.coefficient = top.coefficient / lead.coefficient};
    std::ranges::set_difference(top.monomial, lead.monomial, std::back_inserter(term.monomial),
                                std::greater());
    const Polynomial part(std::move(term));
    if (!divisor.is_constant() && !part.is_modest()) return std::nullopt;
    quotient = quotient + part;
    rest = rest - part * divisor;
  }
  return quotient;
}

Polynomial operator+(const Polynomial& a, const Polynomial& b) {
  std::vector<Polynomial::Term> terms = a.terms_;
  terms.insert(terms.end(), b.terms_.begin(), b.terms_.end());
  return Polynomial::Sum(std::move(terms));
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  std::vector<Polynomial::Term> terms;
  for (const Polynomial::Term& x : a.terms_) {
    for (const Polynomial::Term& y : b.terms_) {
      Polynomial::Term& term =
          terms.emplace_back(Polynomial::Term{.coefficient = x.coefficient * y.coefficient});
      std::ranges::merge(x.monomial, y.monomial, std::back_inserter(term.monomial), std::greater());
    }
  }
  return Polynomial::Sum(std::move(terms));
}

}  // namespace subjit
