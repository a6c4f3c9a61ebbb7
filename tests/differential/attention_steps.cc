// Attention as exporters and frameworks spell it, forward and backward.

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "tests/differential/along.h"
#include "tests/differential/steps.h"

namespace subjit::differential {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

Term Logical(const char* op, const Terms& operands) { return Exact({op}, operands, DType::kBool); }

Term Where(const Term& condition, const Term& a, const Term& b) {
  return Pick({"Where"}, {condition, a, b}, a.dtype);
}

Term Move(const Op& op, const Term& x, const std::vector<int64_t>& numbers) {
  return Pick(op, {x, Ints(x, numbers)}, x.dtype);
}

Term Transposed(const Term& x, const std::vector<int64_t>& order = {0, 1, 3, 2}) {
  return Pick({"Transpose", {{"perm", order}}}, {x}, x.dtype);
}

// Tensors are [batch, heads, queries or keys, size].
class Attention {
 public:
  explicit Attention(Draft& draft)
      : draft_(draft),
        dtype_(draft.OneOf({DType::kFloat32, DType::kFloat16, DType::kFloat16, DType::kBFloat16})),
        widens_(draft.OneIn(2)),
        batch_(draft.OneOf({1, 1, 2, 3})),
        key_heads_(draft.OneOf({1, 1, 2, 3})),
        group_(draft.OneOf({1, 1, 2, 3, 4, 7})),
        depth_(HeadSize()),
        columns_(draft.OneIn(3) ? HeadSize() : depth_) {
    const int64_t pairs =
        std::max<int64_t>(draft.most_products() / 512, 6000) / (batch_ * key_heads_ * group_);
    const bool decodes = draft.OneIn(3);
    rows_ = decodes ? draft.OneOf({1, 1, 1, 2, 5}) : Length(std::lround(2 * std::sqrt(pairs)));
    keys_ =
        !decodes && draft.OneIn(2) ? rows_ : Length(std::min<int64_t>(pairs / rows_.max(), 2500));
    dims_ = {batch_, key_heads_ * group_, rows_, keys_};
    q_ = Stored({batch_, dims_[1], rows_, depth_});
    k_ = Repeated(Stored({batch_, key_heads_, keys_, depth_}), depth_);
    v_ = Repeated(Stored({batch_, key_heads_, keys_, columns_}), columns_);
    scores_ = Scores();
    seen_ = Mask();
  }

  void Forward() {
    const Along along(dims_, {3});
    if (seen_ && draft_.OneIn(4)) AddFiniteMask();
    const bool adds = draft_.OneIn(2);
    const bool negates = draft_.OneIn(3);
    const auto masked = [&](double hidden) {
      if (!seen_) return scores_;
      const Term kept = adds ? Scalar(scores_, 0) : scores_;
      const Term lost = Scalar(scores_, hidden);
      const Term chosen =
          negates ? Where(Logical("Not", {*seen_}), lost, kept) : Where(*seen_, kept, lost);
      return adds ? scores_ + chosen : chosen;
    };
    // The shadow has a finite stand-in for minus infinity.
    const Term x = masked(kMinusInfinity);
    const Term finite = masked(scores_.dtype == DType::kFloat16 ? -3e4 : -1e14);
    Term formula = Softmax(finite, dims_, 3, false);
    const bool shifts = draft_.OneIn(8);
    Term p = Exact({"Softmax"}, {shifts ? x - along.Max(x) : x}, x.dtype);
    const Term is_seen = seen_ ? Everywhere(Cast(*seen_, x.dtype)) : Term();
    const Term zero = Scalar(x, 0);
    Term causes = seen_ ? Where(*seen_, scores_, zero) : scores_;
    if (draft_.OneIn(3)) {
      if (seen_) formula = formula / WithShadow(along.Max(is_seen));
    } else {
      const bool drops_nan = draft_.OneIn(2);
      if (drops_nan) causes = Everywhere(zero);
      const Term is_empty = drops_nan ? Logical("IsNaN", {p})
                                      : Logical("Equal", {along.Max(x), Scalar(x, kMinusInfinity)});
      p = Where(is_empty, zero, p);
      if (seen_) formula = formula * is_seen;
    }
    formula.id = p.id;
    if (draft_.OneIn(4)) formula = formula * Dropout();
    if (draft_.OneIn(8)) formula = formula / Scalar(formula, 0.9);
    Term y = WeightedSum(Cast(formula, dtype_), causes, v_, keys_.max());
    if (draft_.OneIn(6)) {
      y.id =
          Transposed(Exact({"MatMul"}, {Transposed(v_), Transposed(Cast(formula, dtype_))}, dtype_))
              .id;
    }
    Extents dims = {batch_, dims_[1], rows_, columns_};
    if (draft_.OneIn(2)) {
      y = Transposed(y, {0, 2, 1, 3});
      std::swap(dims[1], dims[2]);
    }
    draft_.Keep(y, dims);

    // A NaN that is hidden by a sum may or may not reach it.
    if (x.dtype != DType::kFloat32 || (seen_ && adds) || !draft_.OneIn(2)) return;
    const auto log_sum_exp = [&](const Term& z) {
      return along.Max(z) + Apply("Log", along.Total(Apply("Exp", z - along.Max(z))));
    };
    Term shadow = log_sum_exp(finite);
    if (seen_) shadow = shadow / WithShadow(along.Max(is_seen));
    shadow.id = log_sum_exp(x).id;
    draft_.Keep(shadow, along.dims());
  }

  void Backward() {
    const auto per_row = [&] { return draft_.Shaped(scores_.dtype, {batch_, dims_[1], rows_, 1}); };
    const auto masked = [&](const Term& x) {
      return Cast(seen_ ? Where(*seen_, x, Scalar(x, 0)) : x, dtype_);
    };
    const Term dy = Stored({batch_, dims_[1], rows_, columns_});
    const Term p = Apply("Exp", scores_ - (per_row() + Scalar(scores_, 4)));
    const Term dp = Product({"MatMul"}, Widened(dy), Widened(Transposed(v_)), columns_);
    const std::optional<Term> kept = draft_.OneIn(3) ? std::optional(Dropout()) : std::nullopt;
    const Term ds = masked(p * ((kept ? dp * *kept : dp) - per_row()));
    draft_.Keep(WeightedSum(ds, ds, k_, keys_.max()), {batch_, dims_[1], rows_, depth_});
    draft_.Keep(WeightedSum(Transposed(ds), Transposed(ds), q_, rows_.max()),
                {batch_, dims_[1], keys_, depth_});
    const Term weights = Transposed(masked(kept ? p * *kept : p));
    draft_.Keep(WeightedSum(weights, weights, dy, rows_.max()),
                {batch_, dims_[1], keys_, columns_});
  }

 private:
  int64_t HeadSize() {
    if (draft_.OneIn(3)) return draft_.Between(1, 40);
    return draft_.OneIn(4) ? draft_.OneOf({65, 130, 192, 255, 256, 257})
                           : draft_.OneOf({8, 32, 64, 64, 80, 128});
  }

  Extent Length(int64_t most) {
    const auto any = [&] {
      const int64_t length = draft_.Between(1, std::max<int64_t>(most, 2));
      return draft_.OneIn(3) && length > 32 ? length / 32 * 32 + draft_.Between(-1, 1) : length;
    };
    const int64_t first = any();
    return {first, draft_.runs() > 1 && draft_.OneIn(2) ? any() : first};
  }

  // As a projection leaves it, in any order, or after a past.
  Term Stored(const Extents& dims) {
    if (draft_.OneIn(8) && dims[2].min() > 1) {
      Extents past = dims;
      Extents last = dims;
      past[2] = dims[2] + -1;
      last[2] = 1;
      return Pick({"Concat", {{"axis", int64_t{2}}}},
                  {draft_.Shaped(dtype_, past, true), draft_.Shaped(dtype_, last, true)}, dtype_);
    }
    std::vector<int64_t> order = {0, 1, 2, 3};
    if (draft_.OneIn(2))
      order = draft_.OneIn(3) ? draft_.Permutation(4) : std::vector<int64_t>{0, 2, 1, 3};
    Extents stored = dims;
    for (size_t axis = 0; axis < dims.size(); ++axis) stored[order[axis]] = dims[axis];
    return Transposed(draft_.Shaped(dtype_, stored, true), order);
  }

  Term Repeated(const Term& x, int64_t size) {
    if (group_ == 1) return x;
    const Term copies = Move({"Expand"}, Move({"Unsqueeze"}, x, {2}), {1, 1, group_, 1, 1});
    return Move({"Reshape"}, copies, {batch_, key_heads_ * group_, -1, size});
  }

  Term Widened(const Term& x) const { return widens_ ? Cast(x, DType::kFloat32) : x; }

  Term Scores() {
    const double scale = 1 / std::sqrt(static_cast<double>(depth_));
    Term q = Widened(q_);
    Term k = Widened(Transposed(k_));
    const bool scales_operands = draft_.OneIn(2);
    if (scales_operands) {
      q = WithShadow(q) * Scalar(q, std::sqrt(scale));
      k = WithShadow(k) * Scalar(k, std::sqrt(scale));
    }
    Term s = Product({"MatMul"}, q, k, depth_);
    if (!scales_operands) s = s * Scalar(s, scale);
    shape_ = Exact({"Shape"}, {s}, DType::kInt64);
    if (draft_.OneIn(5)) s = Apply("Tanh", s * Scalar(s, 0.25)) * Scalar(s, 4);
    if (draft_.OneIn(3)) s = s + draft_.Broadcasting(s.dtype, dims_, true);
    if (draft_.OneIn(8)) {
      const Term table = draft_.Shaped(s.dtype, {7}, true);
      const Term distance =
          Exact({"Mod"}, {Position(2) - Position(3), Scalar(shape_, 7)}, DType::kInt64);
      s = s + Pick({"Gather"}, {table, distance}, s.dtype);
    }
    return s;
  }

  Term Everywhere(const Term& x) const { return Exact({"Expand"}, {x, shape_}, x.dtype); }

  Term Size(int axis) const {
    return Exact({"Gather"}, {shape_, Scalar(shape_, axis)}, DType::kInt64);
  }

  Term Position(int axis) const {
    const Term all =
        Exact({"Range"}, {Scalar(shape_, 0), Size(axis), Scalar(shape_, 1)}, DType::kInt64);
    return axis == 3 ? all : Move({"Unsqueeze"}, all, {1});
  }

  std::optional<Term> Mask() {
    std::optional<Term> seen;
    const auto require = [&](const Term& x) { seen = seen ? Logical("And", {*seen, x}) : x; };
    const auto number = [&](int64_t low, int64_t high) {
      return Scalar(shape_, static_cast<double>(draft_.Between(low, high)));
    };
    const Term key = Position(3);
    const Term query = draft_.OneIn(2) ? Position(2) : Position(2) + (Size(3) - Size(2));
    if (draft_.OneIn(2)) {
      const Term last = query + number(-2, 2);
      require(draft_.OneIn(2) ? Logical("LessOrEqual", {key, last})
                              : Logical("Not", {Logical("Less", {last, key})}));
    }
    if (draft_.OneIn(4)) require(Logical("Less", {query - key, number(0, keys_.max())}));
    if (draft_.OneIn(4)) {
      const Term lengths = Abs(draft_.Indices({batch_, 1, 1, 1}, keys_.max() + 2));
      require(Logical(draft_.OneIn(4) ? "GreaterOrEqual" : "Less", {key, lengths}));
    }
    if (draft_.OneIn(4)) require(draft_.Broadcasting(DType::kBool, dims_, true));
    if (draft_.OneIn(8)) require(Logical("Less", {key + key, query}));
    return seen;
  }

  void AddFiniteMask() {
    const double bias = draft_.OneOf({-1e4, -65504.0});
    const Term mask = Where(*seen_, Scalar(scores_, 0), Scalar(scores_, bias));
    scores_ = scores_ +
              (draft_.OneIn(3)
                   ? Exact({"Mul"},
                           {Cast(Logical("Not", {*seen_}), scores_.dtype), Scalar(scores_, bias)},
                           scores_.dtype)
                   : mask);
    seen_.reset();
  }

  Term Dropout() {
    return Where(draft_.Broadcasting(DType::kBool, dims_, true), Scalar(scores_, 2),
                 Scalar(scores_, 0));
  }

  Draft& draft_;
  const DType dtype_;
  const bool widens_;  // Scores are float32.
  const int64_t batch_;
  const int64_t key_heads_;
  const int64_t group_;
  const int64_t depth_;
  const int64_t columns_;
  Extent rows_ = 1;
  Extent keys_ = 1;
  Extents dims_;  // Of the scores.
  Term q_;
  Term k_;
  Term v_;
  Term shape_;
  Term scores_;
  std::optional<Term> seen_;
};

}  // namespace

void AddAttention(Draft& draft) {
  draft.AllowAnySize();
  Attention attention(draft);
  draft.OneIn(4) ? attention.Backward() : attention.Forward();
}

}  // namespace subjit::differential
