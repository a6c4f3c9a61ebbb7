// A random graph in the making: its values so far, and the dice.

#ifndef SUBJIT_TESTS_DIFFERENTIAL_DRAFT_H_
#define SUBJIT_TESTS_DIFFERENTIAL_DRAFT_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "tests/differential/term.h"

namespace subjit::differential {

// A graph runs at up to this many shapes.
inline constexpr int kRuns = 2;

// An axis's size in each run. It is declared dynamic if they differ.
struct Extent {
  Extent(int64_t size) : sizes{size, size} {}  // NOLINT(google-explicit-constructor)
  Extent(int64_t first, int64_t second) : sizes{first, second} {}

  bool fixed() const { return sizes[0] == sizes[1]; }
  int64_t min() const { return std::min(sizes[0], sizes[1]); }
  int64_t max() const { return std::max(sizes[0], sizes[1]); }

  template <typename F>
  Extent Map(F f) const {
    return {f(sizes[0]), f(sizes[1])};
  }
  Extent operator+(Extent b) const { return {sizes[0] + b.sizes[0], sizes[1] + b.sizes[1]}; }
  Extent operator*(Extent b) const { return {sizes[0] * b.sizes[0], sizes[1] * b.sizes[1]}; }
  bool operator==(const Extent&) const = default;

  std::array<int64_t, kRuns> sizes;
};

using Extents = std::vector<Extent>;

// The most elements in any run.
int64_t SizeOf(const Extents& dims);

std::vector<DeclaredDim> Declared(const Extents& dims);

struct Value : Term {
  Extents dims;

  int rank() const { return static_cast<int>(dims.size()); }
};

class Draft {
 public:
  // `scale` multiplies the budgets of elements and products.
  Draft(uint32_t seed, double scale);
  Draft(const Draft&) = delete;  // Terms point to the sketch.
  Draft& operator=(const Draft&) = delete;

  // Both ends are included.
  int64_t Between(int64_t low, int64_t high);
  bool OneIn(int n) { return Between(1, n) == 1; }
  int Below(size_t n) { return static_cast<int>(Between(0, static_cast<int64_t>(n) - 1)); }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }
  std::vector<int64_t> Permutation(int n);

  // A focused graph is a step or two on large tensors, for the schedules that only those get. The
  // others are many steps on small ones, for fusion.
  bool focused() const { return focused_; }

  // A second set of large inputs is worth its time only if it has other shapes.
  int runs() const { return focused_ && !dynamic_ ? 1 : kRuns; }

  // In one contraction. It bounds the time that the reference takes.
  int64_t most_products() const { return most_products_; }

  DType AnyDType();
  // An extent that, times `others`, keeps to the graph's budget of elements. Every order of
  // magnitude is as likely. So are 1, the sizes that the graph already has, and those on either
  // side of a power of two, where the schedulers have their thresholds.
  Extent AnyExtent(int64_t others, bool may_vary = true);

  Extents AnyDims(int rank, int64_t others = 1);

  // A value that `suits`, most likely the latest, or else a new input.
  Value Choose(const std::function<bool(const Value&)>& suits);

  // A value of just these dims, or of dims that broadcast to them; old or new.
  Value Shaped(DType dtype, const Extents& dims, bool exact = false);
  Value Broadcasting(DType dtype, const Extents& dims, bool exact = false);

  // int64 positions in [-limit, limit).
  Term Indices(const Extents& dims, int64_t limit);

  // Offers a result to later steps, if it fits.
  bool Fits(int64_t elements) const { return allows_any_size_ || elements <= 4 * budget_; }
  // For a pattern that is the whole graph, and bounds its own sizes.
  void AllowAnySize() { allows_any_size_ = true; }
  void Keep(const Term& term, Extents dims);

  // ONNX leaves open what some inputs give, such as a NaN or a divisor of zero.
  void NoteUnspecified() { specified_ = false; }
  bool specified() const { return specified_; }

  const Sketch& sketch() const { return sketch_; }
  const std::vector<Value>& results() const { return results_; }
  const Tensor& input(const std::string& name, int run) const { return inputs_.at(name)[run]; }

 private:
  using Fill = std::function<void(Tensor&)>;

  int64_t AnySize(int64_t limit);
  const Value* Find(const std::function<bool(const Value&)>& suits);
  void FillWithAnything(Tensor& tensor);
  Value InputOrWeight(DType dtype, const Extents& dims, const Fill& fill);
  Value Fresh(DType dtype, const Extents& dims);

  std::mt19937_64 random_;
  bool focused_;
  int64_t budget_;
  int64_t most_products_;
  bool dynamic_;
  DType usual_dtype_;
  bool specified_ = true;
  bool allows_any_size_ = false;

  Sketch sketch_;
  Extents extents_;
  std::vector<Value> values_;  // The results, and the inputs and weights that hold something.
  std::vector<Value> results_;
  std::map<std::string, std::array<Tensor, kRuns>> inputs_;
};

}  // namespace subjit::differential

#endif  // SUBJIT_TESTS_DIFFERENTIAL_DRAFT_H_
