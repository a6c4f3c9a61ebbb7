#include "compiler/transforms/score_dots.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/builder/builder.h"
#include "compiler/builder/simplify.h"
#include "compiler/transforms/key_ranges.h"

namespace subjit::transforms {
namespace {

using ir::IsFn;
using ops::Value;

// These bound a kernel's code and its buffers.
constexpr int kMostDots = 2;
constexpr int kMostInstructions = 32;
constexpr int kDeepest = 48;

// Takes off what would make a copy of queries or keys: their widening, and a constant factor, which
// goes into `scale`.
Value Bare(Value x, double& scale, int depth = 0) {
  constexpr double kLargestFactor = 1 << 10;
  if (depth == kDeepest) return x;
  if (IsView(x)) return SameView(x, Bare(x.operand(0), scale, depth + 1));
  if (IsFn(x, Fn::kCast) && x.dtype() == DType::kFloat32 && IsNarrowFloat(x.operand(0).dtype()))
    return x.operand(0);
  for (int side = 0; side < 2 && IsFn(x, Fn::kMul); ++side) {
    const double scaled = scale * ir::AsFixedSplat(x.operand(side)).value_or(0);
    if (!(scaled >= 1 / kLargestFactor && scaled <= kLargestFactor)) continue;
    scale = scaled;
    return Bare(x.operand(1 - side), scale, depth + 1);
  }
  return x;
}

class Lifter {
 public:
  std::optional<LiftedScores> Run(Value scores) && {
    lifted_.scores = Lift(scores, scores.rank() - 1, kNoView, 0);
    if (lifted_.dots.empty() || is_tangled_ || instructions_ > kMostInstructions)
      return std::nullopt;
    return std::move(lifted_);
  }

 private:
  static constexpr ir::Id kNoView = -1;

  // `frame` is the nearest view above. A value that is reached through two is read at two places.
  Value Lift(Value x, int axis, ir::Id frame, int depth) {
    if (const auto known = seen_.find(x.id()); known != seen_.end()) {
      const auto [result, first_frame] = known->second;
      if (result.id() != x.id() && first_frame != frame) is_tangled_ = true;
      return result;
    }
    const Value result = depth < kDeepest ? Rebuild(x, axis, frame, depth + 1) : x;
    if (result.id() != x.id()) ++instructions_;
    seen_[x.id()] = {result, frame};
    return result;
  }

  Value Rebuild(Value x, int axis, ir::Id frame, int depth) {
    if (IsFloatProduct(x)) return LiftDot(x, axis);
    absl::InlinedVector<Value, 3> operands;
    if (IsView(x)) {
      const std::optional<int> beneath = WholeAxisBeneath(x, axis);
      if (!beneath) return x;
      operands.push_back(Lift(x.operand(0), *beneath, x.id(), depth));
    } else if (x.instruction().Is<ir::Elementwise>()) {
      for (int i = 0; i < x.instruction().operands.size(); ++i)
        operands.push_back(Lift(x.operand(i), axis, frame, depth));
    }
    if (operands.empty() || std::ranges::equal(operands, x.instruction().operands, {}, &Value::id))
      return x;
    lifted_.has_exp |= IsFn(x, Fn::kExp);
    return x.builder().Copy(x.instruction(), operands);
  }

  Value LiftDot(Value x, int axis) {
    const int batch_rank = x.instruction().As<ir::Dot>()->batch_rank;
    const Value a = x.operand(0);
    const Value b = x.operand(1);
    // The keys are the only axis that one operand brings.
    const Value keyed = axis < a.rank() - 1 ? a : b;
    if (lifted_.dots.size() == kMostDots || axis < batch_rank || keyed.rank() != batch_rank + 2 ||
        a.dim(-1).Is(1) || !AtMost(a.dim(-1), kLargestHead)) {
      return x;
    }
    lifted_.dots.push_back(x);
    x.builder().set_source(x.instruction().source);
    double scale = 1;
    const Value left = Bare(a, scale);
    const Value right = MoveAxis(Bare(b, scale), batch_rank, b.rank() - 1);
    return x.builder().Add(ir::ScoreDot{batch_rank, static_cast<float>(scale)}, {left, right},
                           x.type());
  }

  LiftedScores lifted_;
  absl::flat_hash_map<ir::Id, std::pair<Value, ir::Id>> seen_;
  int instructions_ = 0;
  bool is_tangled_ = false;
};

}  // namespace

bool IsFloatProduct(Value x) {
  const auto* dot = x.instruction().As<ir::Dot>();
  return dot != nullptr && dot->contracted_rank == 1 && dot->accumulator == DType::kFloat32;
}

std::optional<int> WholeAxisBeneath(Value view, int axis) {
  const Value operand = view.operand(0);
  const std::optional<int> beneath = AxisBeneath(view, axis);
  if (!beneath || !Same(view.size(), operand.size()) ||
      !Same(view.dim(axis), operand.dim(*beneath))) {
    return std::nullopt;
  }
  return beneath;
}

std::optional<LiftedScores> LiftScoreDots(Value scores) { return Lifter().Run(scores); }

}  // namespace subjit::transforms
