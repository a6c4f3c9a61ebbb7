// The transpose of a View: each element of the operand gets the sum over the places that read it.
//
// Along an axis, tap t of window i reads position stride * i + dilation * t. A slice is a window of
// one tap. With a dilation of 1, position stride * q + r is read by tap stride * j + r of window
// q - j, for a few j. So the transpose is a view and a sum again, which fuse and need no atomics.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/transforms/vjp/rules.h"

namespace subjit::vjp {
namespace {

using ops::Value;
using Term = ir::View::Term;

// How one axis of the operand is read. `windows` and `taps` are axes of the cotangent.
struct Slide {
  Dim offset;
  int windows = 0;
  int taps = 0;
  Dim stride = 1;
  Dim dilation = 1;
};

// For a diagonal, and for windows that have both a stride and a dilation.
Value ByScatter(Value x, const ir::View& view, Value dy) {
  ir::Builder& builder = x.builder();
  std::vector<Value> indices;
  for (const Dim offset : view.offsets) indices.push_back(builder.Integer(offset));
  for (const auto [from, to, step] : view.terms)
    indices[to] = indices[to] + builder.Positions(dy.dim(from), from, dy.rank()) * step;
  return Scatter(builder.Full(dy.dtype(), x.dims(), 0), dy, indices, Fn::kAdd);
}

// Makes every step positive by reversing `dy`, and gives it an axis of 1 for each missing term.
std::optional<std::vector<Slide>> FindSlides(ir::View view, Value& dy) {
  std::vector<std::vector<Term>> terms(view.offsets.size());
  for (Term term : view.terms) {
    if (std::ranges::count(view.terms, term.result_axis, &Term::result_axis) > 1 || term.step == 0)
      return std::nullopt;
    if (term.step < 0) {
      view.offsets[term.operand_axis] += term.step * (dy.dim(term.result_axis) - 1);
      term.step = -term.step;
      dy = Reverse(dy, term.result_axis);
    }
    terms[term.operand_axis].push_back(term);
  }
  std::vector<Slide> slides;
  Dims dims = dy.dims();
  for (std::vector<Term>& pair : terms) {
    if (pair.size() > 2) return std::nullopt;
    for (; pair.size() < 2; dims.emplace_back(1)) pair.push_back({static_cast<int>(dims.size())});
    const auto extent = [&](const Term& term) { return dims[term.result_axis].typical(); };
    const bool is_dense = pair[0].step.Is(1) && pair[1].step.Is(1);
    if (is_dense ? extent(pair[0]) < extent(pair[1]) : !pair[1].step.Is(1))
      std::swap(pair[0], pair[1]);
    if (!pair[1].step.Is(1)) return std::nullopt;
    if (extent(pair[0]) < extent(pair[1]) && extent(pair[1]) > pair[0].step.typical())
      std::swap(pair[0], pair[1]);
    slides.push_back({view.offsets[slides.size()], pair[0].result_axis, pair[1].result_axis,
                      pair[0].step, pair[1].step});
  }
  dy = Reshape(dy, dims);
  return slides;
}

Value SumWindows(Value x, std::span<const Slide> slides, Value dy) {
  Dims before(dy.rank(), 0);
  Dims after(dy.rank(), 0);
  ir::View view = {.offsets = Dims(dy.rank(), 0)};
  Dims dims;  // For each axis q, r and j, less those of extent 1.
  ir::Axes summed;
  Dims reached;
  const auto add_axis = [&](Dim extent, std::initializer_list<std::pair<int, Dim>> steps) {
    if (extent.Is(1)) return false;
    for (const auto& [axis, step] : steps)
      view.terms.push_back({static_cast<int>(dims.size()), axis, step});
    dims.push_back(extent);
    return true;
  };
  for (const Slide& slide : slides) {
    const Dim terms = dy.dim(slide.taps).Is(1) ? 1 : CeilDiv(dy.dim(slide.taps), slide.stride);
    const Dim reach = (terms - 1) * slide.dilation;
    before[slide.windows] = after[slide.windows] = view.offsets[slide.windows] = reach;
    after[slide.taps] = terms * slide.stride - dy.dim(slide.taps);
    add_axis(dy.dim(slide.windows) + reach, {{slide.windows, 1}});
    add_axis(slide.stride, {{slide.taps, 1}});
    if (add_axis(terms, {{slide.windows, -slide.dilation}, {slide.taps, slide.stride}}))
      summed.push_back(static_cast<int>(dims.size()) - 1);
    reached.push_back((dy.dim(slide.windows) + reach) * slide.stride);
  }
  const Value sums = Reshape(Sum(View(Pad(dy, before, after, 0), view, dims), summed), reached);

  before.clear();
  after.clear();
  for (int axis = 0; axis < x.rank(); ++axis) {
    before.push_back(slides[axis].offset);
    after.push_back(x.dim(axis) - slides[axis].offset - reached[axis]);
  }
  return Pad(sums, before, after, 0);
}

}  // namespace

Value TransposeView(Value y, Value dy) {
  const Value x = y.operand(0);
  const ir::View& view = *y.instruction().As<ir::View>();
  ir::Axes broadcast;
  for (int axis = 0; axis < y.rank(); ++axis) {
    if (std::ranges::count(view.terms, axis, &Term::result_axis) == 0) broadcast.push_back(axis);
  }
  dy = Sum(dy, broadcast, ops::kKeepDims);
  Value turned = dy;
  const std::optional<std::vector<Slide>> slides = FindSlides(view, turned);
  return slides ? SumWindows(x, *slides, turned) : ByScatter(x, view, dy);
}

}  // namespace subjit::vjp
