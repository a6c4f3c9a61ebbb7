// Primitives: the compiler's view of a subgraph, with concrete shapes.
//
// A Function is a list of instructions in SSA form. Most have one result. One that has several is
// read only by Result instructions, which pick them. Every tensor is logically row-major, and
// nothing broadcasts implicitly. Make functions with a Builder, which checks types, or from text
// (text.h).

#ifndef SUBJIT_COMPILER_IR_FUNCTION_H_
#define SUBJIT_COMPILER_IR_FUNCTION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "compiler/ir/dim.h"
#include "compiler/ir/elementwise.h"
#include "compiler/ir/routine.h"
#include "graph/dtype.h"
#include "graph/tensor.h"
#include "support/encoding.h"

namespace subjit::ir {

// An index into Function::instructions, standing for that instruction's result.
using Id = int32_t;
using Axes = absl::InlinedVector<int, 6>;

// The most axes of a graph's tensor. Windows and tiles take up to twice as many in between.
inline constexpr int kMaxRank = 16;

struct Type {
  DType dtype = DType::kFloat32;
  Dims dims;

  int rank() const { return static_cast<int>(dims.size()); }
  Dim size() const { return Product(dims); }

  SUBJIT_FIELDS(dtype, dims)
};

// () An argument of the subgraph.
struct Parameter {
  int index = 0;
  bool is_constant = false;  // Bound once, so that what derives from it can be kept.
  SUBJIT_FIELDS(index, is_constant)
};

// () A tensor known at compile time.
struct Literal {
  Tensor value;
  // Per element, a Dim that varies if the element derives from one that does. Empty if none does.
  // An int64 or int32 element may be symbolic, and `value` then has only its example.
  std::vector<Dim> sizes;

  bool varies(int64_t index) const { return !sizes.empty() && sizes[index].varies(); }
  bool is_symbolic() const;

  // Of an integer element.
  Dim operator[](int64_t index) const;
};

// () The int64 vector 0, 1, 2, ...
struct Iota {};

// (operands...) Applies `fn` to operands that have the result's dims.
struct Elementwise {
  Fn fn = Fn::kNeg;
  SUBJIT_FIELDS(fn)
};

// (x) result[i] = x[j], where j starts as `offsets` and each term adds step * i[result_axis] to
// j[operand_axis]. Always in bounds. Broadcasts, transposes, slices, reversals, diagonals and
// sliding windows are all views.
struct View {
  struct Term {
    int result_axis = 0;
    int operand_axis = 0;
    Dim step = 1;
    SUBJIT_FIELDS(result_axis, operand_axis, step)
  };
  Dims offsets;
  absl::InlinedVector<Term, 4> terms;
  SUBJIT_FIELDS(offsets, terms)
};

// (x) The same elements in the same order.
struct Reshape {};

// (x, scalar fill) Puts x at `before` in a result that is otherwise `fill`. It never crops.
struct Pad {
  Dims before;
  SUBJIT_FIELDS(before)
};

// (pieces...)
struct Concat {
  int axis = 0;
  SUBJIT_FIELDS(axis)
};

// (x, indices...) result[i] = x[indices[0][i], indices[1][i], ...], with one int64 index tensor of
// the result's dims per axis of x. An axis that is only carried along takes a view of an Iota,
// which costs nothing. An index outside [0, extent) fails the run, naming the source node.
struct Gather {};

// (x, updates, indices...) A copy of x in which, for each i in row-major order, the element at
// (indices[0][i], indices[1][i], ...) is replaced by updates[i] or combined with it. Indices are as
// for Gather, with the dims of `updates`.
struct Scatter {
  std::optional<Fn> combine;
  SUBJIT_FIELDS(combine)
};

// (x) Combines along `axes`, which are ascending and leave the result, in any order. `combine` is
// Add, Mul, Max, Min, And or Or, and an empty reduction gives its identity.
struct Reduce {
  Fn combine = Fn::kAdd;
  Axes axes;
  SUBJIT_FIELDS(combine, axes)
};

// (x) An inclusive running combination along `axis`.
struct Scan {
  Fn combine = Fn::kAdd;
  int axis = 0;
  SUBJIT_FIELDS(combine, axis)
};

// (a[batch..., m..., k...], b[batch..., k..., n...]) -> [batch..., m..., n...], summed over k.
// Each group has any number of axes. The operands are converted to `accumulator`, and the sums from
// it to the result's dtype. All are floats or all integers, none is wider than the accumulator, and
// that is no 16-bit float.
struct Dot {
  int batch_rank = 0;
  int contracted_rank = 1;
  DType accumulator = DType::kFloat32;
  SUBJIT_FIELDS(batch_rank, contracted_rank, accumulator)
};

// The three derivatives of one trilinear form over input[N, C, spatial...],
// weight[M, C / groups, window...] and output[N, M, spatial...], in which output position o and
// window position w meet input position o * stride + w * dilation - padding, if that exists.
// Channels-last tensors come in and go out through views.
struct Convolution {
  enum class Direction : uint8_t {
    kForward,         // (input, weight) -> output
    kBackwardData,    // (output, weight) -> input
    kBackwardWeight,  // (input, output) -> weight
  };
  Direction direction = Direction::kForward;
  int64_t groups = 1;
  Shape strides;
  Shape dilations;
  Dims padding;  // Before each spatial axis; it may be negative. What follows is implied by dims.
  SUBJIT_FIELDS(direction, groups, strides, dilations, padding)
};

// (x) The int64 positions that sort the last axis, cut to the result's extent there. It is stable,
// -0 equals +0, and NaN is larger than every number.
struct Sort {
  bool descending = false;
  SUBJIT_FIELDS(descending)
};

// (a[batch..., m..., d], b[batch..., n..., d]) -> [batch..., m..., n...]: `scale` times the sums
// over d, in float32. It is never stored: only the scores of an Attention are computed from it.
struct ScoreDot {
  int batch_rank = 0;
  float scale = 1;
  SUBJIT_FIELDS(batch_rank, scale)
};

// (scores[rows..., n], values[batch..., n, e], four bounds[parts, rows...], and perhaps
// factors[rows..., n]) -> (sums[parts, rows..., e], maxima and totals[parts, rows...])
//
// Each part of a row makes weights of its scores in [first, end), multiplies them by the factors,
// and adds up the values with those weights. Scores outside [plain first, plain end) get `bias`
// added first. The first axes of `rows` are `batch`. The scores are computed from one or two
// ScoreDots by elementwise functions, and by views that keep the key axis whole. A softmax also
// gives its largest score, and the total of exp(score - largest).
struct Attention {
  enum class Weights : uint8_t {
    kScores,
    kSoftmax,           // NaN if the row has no score above minus infinity.
    kSoftmaxOrZero,     // Zeros in that case.
    kSoftmaxUnlessNan,  // Zeros wherever a softmax would be NaN.
  };
  enum Operand : uint8_t { kScores, kValues, kFirst, kEnd, kPlainFirst, kPlainEnd, kFactors };
  static bool IsBound(int operand) { return operand >= kFirst && operand < kFactors; }

  Weights weights = Weights::kSoftmax;
  float bias = 0;
  Axes order;  // The results have the axes of `rows` in this order.
  std::vector<Type> results;
  SUBJIT_FIELDS(weights, bias, order, results)
};

const char* Name(Attention::Weights weights);

struct Loop;

// One call of a routine, or one counted loop.
struct Callee {
  Routine routine;
  std::vector<Type> results;
  std::shared_ptr<const Loop> loop;  // Unless it is null, it runs in place of the routine.

  // The int64s that a LibraryCall's config ends in, if any of them may vary, or a Collective's
  // counts.
  Dims config_sizes;

  // These are a custom op's alone.
  std::string source;
  std::string file;
  std::function<absl::Status(std::span<const Tensor> operands, std::span<const Tensor> results)>
      evaluate;
};

// (operands...) Runs a routine or a loop, which have several results. A routine alone may read
// empty tensors.
struct Call {
  std::shared_ptr<const Callee> callee;
};

// (an instruction with several results) One of them.
struct Result {
  int index = 0;
  SUBJIT_FIELDS(index)
};

using Primitive =
    std::variant<Parameter, Literal, Iota, Elementwise, View, Reshape, Pad, Concat, Gather, Scatter,
                 Reduce, Scan, Dot, Convolution, Sort, ScoreDot, Attention, Call, Result>;

// How kernels round an instruction's result. Fusion chooses (fusion/rounding.h).
enum class Rounding : uint8_t {
  kPlain,          // A 16-bit float is rounded if it is stored.
  kForReaders,     // A 16-bit float is rounded in any case.
  kFusedProducts,  // A sum takes the products that are its terms unrounded.
};

struct Instruction {
  Primitive primitive;
  absl::InlinedVector<Id, 4> operands;
  Type type;        // It means nothing if there are several results.
  int source = -1;  // The position in the subgraph of the node that it came from, if any.
  Rounding rounding = Rounding::kPlain;

  template <typename P>
  bool Is() const {
    return std::holds_alternative<P>(primitive);
  }
  template <typename P>
  const P* As() const {
    return std::get_if<P>(&primitive);
  }

  // Empty unless they are read through Result instructions.
  std::span<const Type> results() const {
    if (Is<Attention>()) return As<Attention>()->results;
    return Is<Call>() ? As<Call>()->callee->results : std::span<const Type>();
  }
};

struct Function {
  std::vector<Instruction> instructions;  // Operands come before their users.
  std::vector<Id> outputs;

  const Instruction& operator[](Id id) const { return instructions[id]; }
  Id size() const { return static_cast<Id>(instructions.size()); }
};

// (states..., sequences..., invariants...) -> (last states..., stacked outputs...)
//
// Runs `body` `count` times, and at least once. Its Parameter i stands for operand i: a state as
// the iteration before left it, the iteration's row of a sequence, or an invariant. It gives the
// next states, and then a row of each stacked output. Rows lie along the first axis. No tensor is
// empty, and the body has no Call.
struct Loop {
  Dim count;
  int states = 0;
  int sequences = 0;
  Function body;
};

// The scalar that `combine` leaves any other unchanged with. For a float Add it is +0.
Tensor Identity(Fn combine, DType dtype);

}  // namespace subjit::ir

#endif  // SUBJIT_COMPILER_IR_FUNCTION_H_
