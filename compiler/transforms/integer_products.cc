#include "compiler/transforms/integer_products.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "compiler/builder/rewrite.h"
#include "compiler/builder/simplify.h"

namespace subjit::transforms {
namespace {

using ops::Value;

constexpr int kLargestProduct = 255 * 255;
constexpr int kHalfRange = 128;

// (bytes - zero) * scale. All have the same dims, and the first two the same dtype.
struct Quantized {
  Value bytes;
  Value zero;
  std::optional<Value> scale;
};

bool IsZero(Value x) { return ir::AsFixedSplat(x) == 0; }

// Whether all the elements along axes [first, last) are one.
bool IsUniform(Value x, int first, int last) {
  const auto* view = x.instruction().As<ir::View>();
  return std::ranges::all_of(ops::AxisRange(first, last), [&](int axis) {
    return x.dim(axis).Is(1) ||
           (view != nullptr &&
            std::ranges::count(view->terms, axis, &ir::View::Term::result_axis) == 0);
  });
}

// The first element along axes [first, last), without those.
Value FirstAlong(Value x, int first, int last) {
  for (int axis = last - 1; axis >= first; --axis) x = Squeeze(Slice(x, axis, 0, 1), axis);
  return x;
}

class Matcher {
 public:
  std::optional<Quantized> Match(Value x) {
    constexpr int kMostSteps = 32;
    const ir::Instruction& instruction = x.instruction();
    if (++steps_ > kMostSteps || x.size().Is(0)) return std::nullopt;
    if (IsByte(x.dtype())) return Quantized{x, x.builder().Full(x.dtype(), x.dims(), 0)};
    if (x.dtype() != DType::kInt32 && x.dtype() != DType::kFloat32) return std::nullopt;
    if (instruction.Is<ir::View>() || instruction.Is<ir::Reshape>()) return ThroughView(x);
    if (instruction.Is<ir::Pad>()) return ThroughPad(x);
    if (IsFn(x, Fn::kSub)) return WithZero(x);
    if (IsFn(x, Fn::kMul) && IsFloat(x.dtype())) return WithScale(x);
    return IsFn(x, Fn::kCast) && IsInteger(x.operand(0).dtype()) ? Match(x.operand(0))
                                                                 : std::nullopt;
  }

 private:
  static bool IsFn(Value x, Fn fn) { return ir::IsFn(x, fn); }

  std::optional<Quantized> ThroughView(Value x) {
    const std::optional<Quantized> inner = Match(x.operand(0));
    if (!inner) return inner;
    const auto view = [&](Value part) {
      return x.builder().Add(x.instruction().primitive, {part}, {part.dtype(), x.dims()});
    };
    return Quantized{view(inner->bytes), view(inner->zero),
                     inner->scale ? std::optional(view(*inner->scale)) : std::nullopt};
  }

  // A zero is the zero point.
  std::optional<Quantized> ThroughPad(Value x) {
    const std::optional<Quantized> inner = Match(x.operand(0));
    const int rank = x.rank();
    if (!inner || !IsZero(x.operand(1)) || !IsUniform(inner->zero, 0, rank) ||
        (inner->scale && !IsUniform(*inner->scale, 0, rank))) {
      return std::nullopt;
    }
    const auto spread = [&](Value part) { return Broadcast(FirstAlong(part, 0, rank), x.dims()); };
    return Quantized{
        x.builder().Add(x.instruction().primitive, {inner->bytes, FirstAlong(inner->zero, 0, rank)},
                        {inner->bytes.dtype(), x.dims()}),
        spread(inner->zero), inner->scale ? std::optional(spread(*inner->scale)) : std::nullopt};
  }

  std::optional<Quantized> WithZero(Value x) {
    std::optional<Quantized> inner = Match(x.operand(0));
    if (!inner || inner->scale || !IsZero(inner->zero)) return std::nullopt;
    const DType dtype = inner->bytes.dtype();
    if (const std::optional<double> number = ir::AsFixedSplat(x.operand(1))) {
      inner->zero = x.builder().Full(dtype, x.dims(), *number);
      return ir::AsFixedSplat(inner->zero) == number ? inner : std::nullopt;
    }
    const std::optional<Quantized> zero = Match(x.operand(1));
    if (!zero || zero->scale || !IsZero(zero->zero) || zero->bytes.dtype() != dtype)
      return std::nullopt;
    inner->zero = zero->bytes;
    return inner;
  }

  std::optional<Quantized> WithScale(Value x) {
    for (int side = 0; side < 2; ++side) {
      std::optional<Quantized> inner = Match(x.operand(side));
      if (!inner || inner->scale) continue;
      inner->scale = x.operand(1 - side);
      return inner;
    }
    return std::nullopt;
  }

  int steps_ = 0;
};

// One side of a Dot.
class Factor {
 public:
  // The axes from `first` to `last` are summed over. Nothing unless the zero point and the scale
  // stay the same along them.
  static std::optional<Factor> Of(Value x, int first, int last) {
    const std::optional<Quantized> parts = Matcher().Match(x);
    if (!parts || !IsUniform(parts->zero, first, last) ||
        (parts->scale && !IsUniform(*parts->scale, first, last))) {
      return std::nullopt;
    }
    return Factor(*parts, first, last);
  }

  bool is_signed() const { return IsSigned(parts_.bytes.dtype()) != is_flipped_; }
  bool has_scale() const { return parts_.scale.has_value(); }

  // Moves the bytes and the zero point by half their range, to the other signedness.
  void Flip() { is_flipped_ = true; }

  Value Bytes() const { return is_flipped_ ? Flipped(parts_.bytes) : parts_.bytes; }

  // The rest lack the axes that are summed over.
  Value Zero() const { return Wide(FirstAlong(parts_.zero, first_, last_)) + Shift(); }
  Value Scale() const { return FirstAlong(*parts_.scale, first_, last_); }
  Value Total() const {
    return Sum(Wide(parts_.bytes), ops::AxisRange(first_, last_)) + Count() * Shift();
  }
  Dim Count() const {
    return Product(std::span(parts_.bytes.dims()).subspan(first_, last_ - first_));
  }

 private:
  Factor(Quantized parts, int first, int last) : parts_(parts), first_(first), last_(last) {}

  static Value Wide(Value x) { return Cast(x, DType::kInt32); }

  // Beneath views, so that windows which overlap are not flipped one by one.
  static Value Flipped(Value x) {
    const bool is_signed = IsSigned(x.dtype());
    const DType other = is_signed ? DType::kUInt8 : DType::kInt8;
    const ir::Instruction& instruction = x.instruction();
    if (instruction.Is<ir::View>() || instruction.Is<ir::Reshape>())
      return x.builder().Add(instruction.primitive, {Flipped(x.operand(0))}, {other, x.dims()});
    return Cast(x ^ (is_signed ? -kHalfRange : kHalfRange), other);
  }

  int Shift() const {
    return !is_flipped_ ? 0 : IsSigned(parts_.bytes.dtype()) ? kHalfRange : -kHalfRange;
  }

  Quantized parts_;
  int first_;
  int last_;
  bool is_flipped_ = false;
};

std::optional<Value> InBytes(const ir::Dot& dot, const ir::Type& type, Value left, Value right) {
  const int left_rank = left.rank() - dot.contracted_rank;
  std::optional<Factor> a = Factor::Of(left, left_rank, left.rank());
  if (!a || IsByte(left.dtype())) return std::nullopt;
  std::optional<Factor> b = Factor::Of(right, dot.batch_rank, dot.batch_rank + dot.contracted_rank);
  if (!b || left.dtype() != type.dtype || right.dtype() != type.dtype) return std::nullopt;
  // An integer sum may wrap, as its op's does.
  if (IsFloat(type.dtype) && !AtMost(a->Count(), INT32_MAX / kLargestProduct)) return std::nullopt;
  // The usual weights are signed, on the right, and have no zero point.
  if (a->is_signed() == b->is_signed()) (a->is_signed() ? a : b)->Flip();

  ir::Axes right_axes = ops::AxisRange(0, dot.batch_rank);
  for (int axis = left_rank; axis < type.rank(); ++axis) right_axes.push_back(axis);
  const auto of_rows = [&](Value x) {
    return Broadcast(x, type.dims, ops::AxisRange(0, left_rank));
  };
  const auto of_columns = [&](Value x) { return Broadcast(x, type.dims, right_axes); };
  Value sums = left.builder().Add(ir::Dot{dot.batch_rank, dot.contracted_rank, DType::kInt32},
                                  {a->Bytes(), b->Bytes()}, {DType::kInt32, type.dims});
  if (!IsZero(a->Zero()))
    sums = sums - of_rows(a->Zero()) * of_columns(b->Total() - b->Zero() * b->Count());
  if (!IsZero(b->Zero())) sums = sums - of_columns(b->Zero()) * of_rows(a->Total());
  sums = Cast(sums, type.dtype);
  if (a->has_scale() && b->has_scale())
    return sums * (of_rows(a->Scale()) * of_columns(b->Scale()));
  if (a->has_scale()) return sums * of_rows(a->Scale());
  return b->has_scale() ? sums * of_columns(b->Scale()) : sums;
}

std::optional<Value> InFloats(const ir::Dot& dot, const ir::Type& type, Value a, Value b) {
  constexpr int64_t kExactTerms = (1 << 24) / kLargestProduct / 64 * 64;
  constexpr int64_t kMostParts = 16;
  const Dim depth = a.dim(-1);
  if (type.dtype != DType::kInt32 || dot.contracted_rank != 1 || depth.varies() ||
      depth > kExactTerms * kMostParts || !Matcher().Match(a) || !Matcher().Match(b)) {
    return std::nullopt;
  }
  const Dim length = CeilDiv(depth, CeilDiv(depth, kExactTerms));
  const auto part = [&](Dim start) {
    const Dim count = Min(length, depth - start);
    return Cast(Dot(Slice(Cast(a, DType::kFloat32), a.rank() - 1, start, count),
                    Slice(Cast(b, DType::kFloat32), dot.batch_rank, start, count), dot.batch_rank),
                DType::kInt32);
  };
  Value sum = part(0);
  for (Dim start = length; start < depth; start += length) sum = sum + part(start);
  return sum;
}

absl::StatusOr<ir::Function> RewriteDots(ir::Function function, decltype(InBytes) rule) {
  const auto holds_bytes = [](const ir::Instruction& each) { return IsByte(each.type.dtype); };
  if (std::ranges::none_of(function.instructions, holds_bytes)) return function;
  return ir::Rewrite(function, [&](ir::Builder& builder, const ir::Instruction& instruction,
                                   absl::Span<const Value> operands) {
    std::optional<Value> result;
    if (const auto* dot = instruction.As<ir::Dot>())
      result = rule(*dot, instruction.type, operands[0], operands[1]);
    return result ? *result : builder.Copy(instruction, operands);
  });
}

}  // namespace

absl::StatusOr<ir::Function> MultiplyInBytes(ir::Function function) {
  return RewriteDots(std::move(function), InBytes);
}

absl::StatusOr<ir::Function> MultiplyInFloats(ir::Function function) {
  return RewriteDots(std::move(function), InFloats);
}

}  // namespace subjit::transforms
