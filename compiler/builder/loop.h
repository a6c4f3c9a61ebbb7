// Builds a counted loop (ir::Loop) from one iteration of it.
//
//   const auto [totals, sums] = Loop({zeros}, {x}, [&](Values states, Values rows) -> LoopValues {
//     const Value total = states[0] + Dot(rows[0], w);
//     return {.states = {total}, .outputs = {total}};
//   });
//
// The body may use any other value of the Builder, as it does `w`. What it computes from those
// alone is computed before the loop. So is a product with such a value that needs no state: here
// one Dot(x, w) serves all iterations.

#ifndef SUBJIT_COMPILER_BUILDER_LOOP_H_
#define SUBJIT_COMPILER_BUILDER_LOOP_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "compiler/builder/value.h"

namespace subjit::ops {

using Values = absl::Span<const Value>;

struct LoopValues {
  std::vector<Value> states;
  std::vector<Value> outputs;
};

// Takes the states and a row of each sequence. Gives the next states, which keep their types, and a
// row of each output. It is called once, and must not build a loop or a call itself.
using LoopBody = absl::FunctionRef<LoopValues(Values states, Values rows)>;

// Iterates along the first axis of `sequences`, of which there is at least one. Gives the last
// states and the stacked outputs, as many as the body gave even after an error.
LoopValues Loop(Values states, Values sequences, LoopBody body);

}  // namespace subjit::ops

#endif  // SUBJIT_COMPILER_BUILDER_LOOP_H_
