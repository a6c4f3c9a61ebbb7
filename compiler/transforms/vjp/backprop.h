// Reverse-mode differentiation of primitives, within the Builder that holds them.
//
//   Backprop backprop(builder);
//   backprop.Vary(x);
//   backprop.Add(y, dy);
//   backprop.Run();
//   const Value dx = backprop.GradientOf(x);
//
// A cotangent has the dims of its value, and is float32 if that has 16 bits. Errors go to the
// Builder.
#ifndef SUBJIT_COMPILER_TRANSFORMS_VJP_BACKPROP_H_
#define SUBJIT_COMPILER_TRANSFORMS_VJP_BACKPROP_H_

#include <map>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/builder/builder.h"

namespace subjit::vjp {

class Backprop {
 public:
  // What one reader adds to a value's cotangent.
  struct Term {
    ops::Value value;
    ops::Value cotangent;
  };

  // For the body of a loop, `outer` tells which of the loop's invariants are active.
  explicit Backprop(ir::Builder& builder, Backprop* outer = nullptr)
      : builder_(builder), outer_(outer) {}

  // Names a Parameter that varies. Call it before the other methods.
  void Vary(ops::Value leaf, bool wants_gradient = true);

  // Whether a gradient passes through it to a leaf that wants one.
  bool IsActive(ops::Value x);

  // Does nothing unless `x` is active. A rule may give a cotangent to a value that it has built.
  void Add(ops::Value x, ops::Value cotangent);

  void Run();

  // Nothing if no cotangent reached it.
  std::optional<ops::Value> CotangentOf(ops::Value leaf) const;

  // In the leaf's dtype, and zeros if no cotangent reached it.
  ops::Value GradientOf(ops::Value leaf) const;

  // In a loop's body, what each iteration gives to values that do not vary.
  const std::vector<Term>& invariant_terms() const { return invariant_terms_; }

  // The products of attention that the gradients compute again, so that no scores are stored.
  const std::vector<ops::Value>& attentions() const { return attentions_; }
  void NoteAttention(ops::Value product) { attentions_.push_back(product); }

 private:
  struct Facts {
    bool varies = false;  // It depends on a leaf, if only through integers.
    bool is_active = false;
  };

  Facts FactsOf(ops::Value x);

  ir::Builder& builder_;
  Backprop* const outer_;
  absl::flat_hash_map<ir::Id, bool> leaves_;
  std::vector<Facts> facts_;

  // An instruction's readers come after it, so the last of these has its whole cotangent.
  std::map<ir::Id, ops::Value> pending_;
  absl::flat_hash_map<ir::Id, ops::Value> of_leaves_;
  absl::flat_hash_map<ir::Id, std::vector<std::optional<ops::Value>>> of_results_;
  std::vector<Term> invariant_terms_;
  std::vector<ops::Value> attentions_;
};

}  // namespace subjit::vjp

#endif  // SUBJIT_COMPILER_TRANSFORMS_VJP_BACKPROP_H_
