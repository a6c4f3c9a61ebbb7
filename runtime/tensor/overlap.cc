#include "runtime/tensor/overlap.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "runtime/tensor/strides.h"

namespace subjit {
namespace {

constexpr int64_t kMostTries = 1 << 20;

// A constant, plus multiples of some steps. It searches from the longest step to the shortest, and
// tries only the multiples that the remaining steps can make up for.
class Sum {
 public:
  explicit Sum(int64_t constant) : least_(constant) {}

  // Adds step * x, for any x from `first` to `last`.
  void Add(int64_t step, int64_t first, int64_t last) {
    least_ += step * (step < 0 ? last : first);
    if (step == 0 || first == last) return;
    auto* term = std::ranges::find(terms_, std::abs(step), &Term::step);
    if (term == terms_.end()) term = &terms_.emplace_back(Term{std::abs(step)});
    term->most += last - first;
  }

  bool CanLieIn(int64_t low, int64_t high) && {
    std::ranges::sort(terms_, std::greater(), &Term::step);
    int64_t reach = 0;
    int64_t divisor = 0;
    for (auto term = terms_.rbegin(); term != terms_.rend(); ++term) {
      term->reach_of_rest = reach;
      reach += term->step * term->most;
      divisor = term->divisor = std::gcd(divisor, term->step);
    }
    return Search(0, low - least_, high - least_);
  }

 private:
  struct Term {
    int64_t step = 0;
    int64_t most = 0;
    int64_t reach_of_rest = 0;  // The largest sum of the later terms.
    int64_t divisor = 0;        // Of its step and theirs.
  };

  bool Search(size_t position, int64_t low, int64_t high) {
    if (high < 0) return false;
    if (low <= 0) return true;
    if (position == terms_.size()) return false;
    const auto [step, most, reach_of_rest, divisor] = terms_[position];
    if (high / divisor * divisor < low) return false;
    const int64_t first = (std::max<int64_t>(low - reach_of_rest, 0) + step - 1) / step;
    for (int64_t x = first; x <= std::min(most, high / step); ++x) {
      if (++tries_ > kMostTries || Search(position + 1, low - step * x, high - step * x))
        return true;
    }
    return false;
  }

  int64_t least_;
  absl::InlinedVector<Term, 8> terms_;
  int64_t tries_ = 0;
};

// `sign` times the offset of any element, in bytes.
void AddOffsets(const TensorView& view, int sign, Sum& sum) {
  const Shape strides = StridesOf(view);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (view.shape[axis] > 1)
      sum.Add(sign * strides[axis] * SizeOf(view.dtype), 0, view.shape[axis] - 1);
  }
}

}  // namespace

bool Overlap(const TensorView& a, const TensorView& b) {
  if (a.device != b.device || ByteSize(a) == 0 || ByteSize(b) == 0) return false;
  Sum distance(reinterpret_cast<intptr_t>(a.data) - reinterpret_cast<intptr_t>(b.data));
  AddOffsets(a, 1, distance);
  AddOffsets(b, -1, distance);
  return std::move(distance).CanLieIn(1 - SizeOf(a.dtype), SizeOf(b.dtype) - 1);
}

// Two elements differ first along some axis, and then in any way along the later ones.
bool OverlapsItself(const TensorView& view) {
  if (IsDense(view)) return false;
  for (size_t first = 0; first < view.shape.size(); ++first) {
    if (view.shape[first] == 1) continue;
    Sum distance(0);
    for (size_t axis = first; axis < view.shape.size(); ++axis) {
      const int64_t last = view.shape[axis] - 1;
      if (last > 0) distance.Add(view.strides[axis], axis == first ? 1 : -last, last);
    }
    if (std::move(distance).CanLieIn(0, 0)) return true;
  }
  return false;
}

}  // namespace subjit
