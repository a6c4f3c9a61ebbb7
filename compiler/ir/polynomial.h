// Polynomials with integer coefficients, in one canonical form, so that equal ones compare equal.

#ifndef SUBJIT_COMPILER_IR_POLYNOMIAL_H_
#define SUBJIT_COMPILER_IR_POLYNOMIAL_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"

namespace subjit {

class Polynomial {
 public:
  __extension__ using Wide = __int128;
  using Variable = int32_t;
  using Monomial = absl::InlinedVector<Variable, 4>;  // Descending. A power repeats its variable.

  struct Term {
    Monomial monomial;
    Wide coefficient = 1;
    bool operator==(const Term&) const = default;
  };

  Polynomial() = default;
  explicit Polynomial(Wide constant) : Polynomial(Term{{}, constant}) {}
  explicit Polynomial(Term term);
  static Polynomial Of(Variable variable) { return Polynomial(Term{{variable}}); }

  // From the highest degree down, and none with a coefficient of 0.
  const std::vector<Term>& terms() const { return terms_; }

  bool is_constant() const { return terms_.empty() || terms_.front().monomial.empty(); }
  Wide constant() const;

  // Whether each coefficient fits an int64. One product or a few sums of such cannot overflow.
  bool is_modest() const;

  // The greatest common divisor of the coefficients.
  Wide content() const;

  // Nothing unless the quotient is a polynomial. Requires that `divisor` is not 0.
  std::optional<Polynomial> DividedBy(const Polynomial& divisor) const;

  friend Polynomial operator+(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b) {
    return a + b * Polynomial(-1);
  }
  bool operator==(const Polynomial&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Polynomial& polynomial) {
    for (const Term& term : polynomial.terms_)
      hash = Hash::combine(std::move(hash), term.monomial, static_cast<int64_t>(term.coefficient));
    return hash;
  }

 private:
  static Polynomial Sum(std::vector<Term> terms);

  std::vector<Term> terms_;
};

}  // namespace subjit

#endif  // SUBJIT_COMPILER_IR_POLYNOMIAL_H_
