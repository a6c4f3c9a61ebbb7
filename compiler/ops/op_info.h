// A row of the op table, which has one per op and range of opsets.
//
// Each file of ops keeps its rows beside their functions, and op_families.h lists the files:
//
//   Value BuildLeakyRelu(OpContext& op) {
//     const Value x = op.WideInput(0);
//     return op.Narrow(Select(x < 0, x * op.Float("alpha", 0.01), x));
//   }
//
//   constexpr OpInfo kOps[] = {
//       {"LeakyRelu", Since(6), {1, 1}, kFloats, BuildLeakyRelu},
//       {"Tile", Since(6), {2, 2}, kAll, BuildTile, {.known = Inputs(1)}},
//   };

#ifndef SUBJIT_COMPILER_OPS_OP_INFO_H_
#define SUBJIT_COMPILER_OPS_OP_INFO_H_

#include <cstddef>
#include <cstdint>
#include <limits>

#include "absl/status/status.h"
#include "compiler/ir/elementwise.h"
#include "graph/graph.h"

namespace subjit::ops {

class OpContext;
class Value;

// Both ends are included.
struct Interval {
  int first = 0;
  int last = 0;

  constexpr bool contains(int64_t value) const { return first <= value && value <= last; }
};

inline constexpr int kNewestOpset = 27;
inline constexpr int kAnyNumber = std::numeric_limits<int>::max();

constexpr Interval Since(int opset) { return {opset, kNewestOpset}; }

// A set of positions among a node's inputs.
class Inputs {
 public:
  static constexpr size_t kLimit = 64;

  constexpr Inputs() = default;
  template <typename... Positions>
  constexpr explicit Inputs(Positions... positions) : bits_(((1U << positions) | ...)) {}

  constexpr bool contains(size_t position) const {
    return position < kLimit && (bits_ >> position & 1U) != 0;
  }

  // Requires a position below kLimit.
  constexpr void insert(size_t position) { bits_ |= uint64_t{1} << position; }

 private:
  uint64_t bits_ = 0;
};

struct OpTraits {
  Inputs known;         // Must be known at compile time.
  Inputs better_known;  // Baked if constant, as an exponent is; otherwise plain data.
  Inputs shape_only;    // Only their shapes and dtypes are read.
  Inputs often_zero;    // A weight's zero points. If they are constant and all 0, that is known.
  int max_outputs = 1;
  bool is_view = false;    // It only rearranges its first input.
  bool has_loop = false;   // It is never folded, and no loop's body may have it.
  bool is_custom = false;  // A host registered it. It is never folded, and its row has no `build`.
  bool is_mark = false;    // See native/mark_ops.h. Its row has no `build` either.

  // Gives Unimplemented for a node that asks for what `build` lacks, so that a host may keep it.
  absl::Status (*check_support)(const GraphNode& node) = nullptr;
};

struct OpInfo {
  const char* name;  // After its domain and a dot, unless that is ONNX's own.
  Interval opsets;   // An op's first row starts at the version that the op has in opset 6.
  Interval inputs;   // How many. The first `inputs.first` cannot be left out.
  DTypeSet dtypes;   // Of the first input.

  // Returns the first output, and gives any others to OpContext::SetOutput.
  Value (*build)(OpContext& op);

  OpTraits traits = {};
};

}  // namespace subjit::ops

#endif  // SUBJIT_COMPILER_OPS_OP_INFO_H_
