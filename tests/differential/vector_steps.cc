// The parts of a decoder's step: a norm, products with a few rows, and what follows those.

#include <vector>

#include "tests/differential/along.h"
#include "tests/differential/steps.h"

namespace subjit::differential {
namespace {

class DecodeStep {
 public:
  explicit DecodeStep(Draft& draft)
      : draft_(draft),
        dtype_(draft.OneOf({DType::kFloat32, DType::kFloat16, DType::kBFloat16})),
        rows_(Rows()),
        depth_(draft.OneOf({1, 8, 8, 8}) * draft.Between(32, 70)),
        is_transposed_(draft.OneIn(2)) {}

  void Add() {
    const Term x = Vectors();
    if (draft_.OneIn(4) && !x.exact()) draft_.Keep(x, {rows_, depth_});
    for (int count = draft_.OneOf({1, 1, 2, 3}); count > 0; --count) {
      const int64_t columns = draft_.OneOf({1, 2, 8, 8}) * draft_.Between(16, 36);
      Term y = Project(x, columns);
      if (draft_.OneIn(2)) {
        if (draft_.OneIn(4)) draft_.Keep(y, {rows_, columns});
        y = Apply("Tanh", y) * Project(x, columns);
      }
      if (draft_.OneIn(3)) y = y + draft_.Broadcasting(dtype_, {rows_, columns});
      if (columns % 2 == 0 && draft_.OneIn(2)) y = Rotate(y, columns);
      if (!draft_.OneIn(3)) {
        draft_.Keep(y, {rows_, columns});
        continue;
      }
      const Extents cache = {5, columns};
      const Terms operands = {draft_.Shaped(dtype_, cache), draft_.Indices({rows_, 1}, 5), y};
      draft_.NoteUnspecified();  // Positions may repeat.
      draft_.Keep(Pick({"ScatterND"}, operands, dtype_), cache);
    }
  }

 private:
  // The last is for gated products on matrix units.
  Extent Rows() {
    if (draft_.runs() > 1 && draft_.OneIn(6)) return {draft_.Between(2, 4), draft_.Between(2, 9)};
    return draft_.OneOf<int64_t>({1, 1, 1, 1, 2, 2, 3, 4, 7, draft_.Between(9, 200)});
  }

  Term Vectors() {
    const Extents dims = {rows_, depth_};
    Term x = draft_.Shaped(dtype_, dims);
    if (draft_.OneIn(4)) {
      x = Pick({"Gather"}, {draft_.Shaped(dtype_, {6, depth_}), draft_.Indices({rows_}, 6)},
               dtype_);
    }
    if (draft_.OneIn(3)) {
      x = x + draft_.Shaped(dtype_, dims);
      draft_.Keep(x, dims);
    }
    if (draft_.OneIn(4)) return x;
    const Along along(dims, {1});
    if (draft_.OneIn(3)) x = x - along.Mean(x);
    return x / Apply("Sqrt", along.Mean(x * x) + Scalar(x, 0x1p-6)) *
           draft_.Shaped(dtype_, {depth_});
  }

  Term Project(const Term& x, int64_t columns) {
    const DType stored = draft_.OneIn(8) ? DType::kInt8 : dtype_;
    Term w =
        draft_.Shaped(stored, is_transposed_ ? Extents{columns, depth_} : Extents{depth_, columns});
    if (is_transposed_) w = Pick({"Transpose"}, {w}, stored);
    return Product({"MatMul"}, x, stored == dtype_ ? w : Cast(w, dtype_), depth_);
  }

  Term Rotate(const Term& x, int64_t columns) {
    const auto half = [&](int64_t i) {
      return Pick({"Slice"},
                  {x, Ints(x, {i * columns / 2}), Ints(x, {(i + 1) * columns / 2}), Ints(x, {1})},
                  dtype_);
    };
    const Term turned = Pick({"Concat", {{"axis", int64_t{1}}}}, {Neg(half(1)), half(0)}, dtype_);
    return x + turned * draft_.Shaped(dtype_, {columns});
  }

  Draft& draft_;
  const DType dtype_;
  const Extent rows_;
  const int64_t depth_;
  const bool is_transposed_;
};

}  // namespace

void AddDecodeStep(Draft& draft) { DecodeStep(draft).Add(); }

}  // namespace subjit::differential
