#include <memory>
#include <vector>

#include "graph/captures.h"
#include "tests/differential/along.h"
#include "tests/differential/steps.h"

namespace subjit::differential {
namespace {

// One step of a recurrent layer, which can be applied in any sketch.
struct Cell {
  Extents state;
  Extents row;
  bool takes_maximum = false;

  // The operands are the state, a row of the sequence, and the weights of those two.
  Term operator()(const Terms& x) const {
    const Term sum = Product({"MatMul"}, x[0], x[2], state[1].max()) +
                     Product({"MatMul"}, x[1], x[3], row[1].max());
    const Term next = takes_maximum ? sum - Along(state, {1}).Max(sum) : sum;
    return IsFloat(next.dtype) ? Apply("Tanh", next) : next;
  }
};

// It stacks the negated states.
Op ScanOf(const Cell& cell, DType dtype, bool reversed) {
  Sketch sketch;
  Terms inputs;
  for (const Extents& dims : {cell.state, cell.row, Extents{cell.state[1], cell.state[1]},
                              Extents{cell.row[1], cell.state[1]}}) {
    inputs.push_back({&sketch, sketch.Input(dtype, Declared(dims)), dtype});
  }
  const Term next = cell(inputs);
  const ValueId shown = Neg(next).id;
  return {"Scan",
          {{"body", std::make_shared<const Graph>(sketch.Cut({next.id, shown}))},
           {"num_scan_inputs", int64_t{1}},
           {"scan_input_directions", std::vector<int64_t>{reversed ? 1 : 0}},
           {kCapturesAttribute, int64_t{2}}},
          2};
}

}  // namespace

// The bounds of floats come from writing the steps out, so those are few. Integers are exact.
void AddLoop(Draft& draft) {
  const DType dtype = draft.OneOf({DType::kFloat32, DType::kFloat16, DType::kInt32});
  const Extent count = IsFloat(dtype) ? Extent(draft.Between(2, 4))
                                      : Extent(draft.Between(1, 20), draft.Between(1, 9));
  const Extent batch = draft.AnyExtent(64 * count.max());
  const auto any_width = [&] {
    return draft.OneIn(2) ? draft.Between(1, 40) : draft.OneOf({16, 32});
  };
  const Cell cell = {{batch, any_width()}, {batch, any_width()}, draft.OneIn(3)};
  const bool reversed = draft.OneIn(3);
  const Terms operands = {draft.Shaped(dtype, cell.state),
                          draft.Shaped(dtype, {count, batch, cell.row[1]}),
                          draft.Shaped(dtype, {cell.state[1], cell.state[1]}),
                          draft.Shaped(dtype, {cell.row[1], cell.state[1]})};
  const ValueId scan = Exact(ScanOf(cell, dtype, reversed), operands, dtype).id;

  Term last = operands[0];
  Term stack = last;
  if (IsFloat(dtype)) {
    Terms rows;
    for (int64_t step = 0; step < count.max(); ++step) {
      const int64_t position = reversed ? count.max() - 1 - step : step;
      const Term index = Scalar(Ints(last, {}), static_cast<double>(position));
      last = cell({last, Exact({"Gather"}, {operands[1], index}, dtype), operands[2], operands[3]});
      rows.push_back(Pick({"Unsqueeze"}, {Neg(last), Ints(last, {0})}, dtype));
    }
    stack = Pick({"Concat", {{"axis", int64_t{0}}}}, rows, dtype);
  }
  draft.NoteUnspecified();  // Its body takes the weights as captures, which ONNX spells otherwise.
  last.id = scan;
  stack.id = scan + 1;
  draft.Keep(last, cell.state);
  draft.Keep(stack, {count, batch, cell.state[1]});
}

}  // namespace subjit::differential
