#include "compiler/fusion/sorts.h"

#include <span>
#include <utility>

#include "compiler/kernel/builder.h"

namespace subjit::fusion {
namespace {

using kernel::NodeId;

DType UnsignedOf(int bytes) {
  return bytes == 1 ? DType::kUInt8 : bytes == 2 ? DType::kUInt16 : DType::kUInt32;
}

int64_t BitsOfInfinity(DType dtype) {
  return dtype == DType::kFloat16 ? 0x7c00 : dtype == DType::kBFloat16 ? 0x7f80 : 0x7f800000;
}

// A uint32 that orders as the element of `dtype` with these bits does, and has no more bits.
NodeId Ordinal(kernel::Builder& builder, NodeId bits, DType dtype, bool descending) {
  constexpr DType kWord = DType::kUInt32;
  const auto word = [&](int64_t value) { return builder.Constant(kWord, value); };
  const auto apply = [&](Fn fn, NodeId a, NodeId b) {
    return builder.Apply(fn, fn == Fn::kLess ? DType::kBool : kWord, {a, b});
  };
  const int64_t sign = int64_t{1} << (8 * SizeOf(dtype) - 1);
  const NodeId all = word(2 * sign - 1);
  NodeId ordinal = bits;
  if (IsFloat(dtype)) {
    const NodeId magnitude = apply(Fn::kAnd, bits, word(sign - 1));
    const NodeId number =
        builder.Apply(Fn::kSelect, kWord,
                      {apply(Fn::kLess, bits, word(sign)), apply(Fn::kAdd, word(sign), magnitude),
                       apply(Fn::kSub, word(sign), magnitude)});
    ordinal =
        builder.Apply(Fn::kSelect, kWord,
                      {apply(Fn::kLess, word(BitsOfInfinity(dtype)), magnitude), all, number});
  } else if (IsSigned(dtype)) {
    ordinal = apply(Fn::kXor, bits, word(sign));
  }
  return descending ? apply(Fn::kXor, ordinal, all) : ordinal;
}

}  // namespace

kernel::Dispatch DispatchSort(const ir::Function& function, ir::Id id) {
  const ir::Instruction& sort = function[id];
  const ir::Type& input = function[sort.operands[0]].type;
  const Dim length = input.dims.back();
  const Dim count = sort.type.dims.back();
  const Dim rows = Product(std::span(input.dims).first(input.rank() - 1));
  const int half = SizeOf(input.dtype) <= 2 && AtMost(length, 1 << 16) ? 16 : 32;
  const DType dtype = half == 16 ? DType::kUInt32 : DType::kUInt64;

  kernel::Builder builder(kernel::Kind::kSort, {rows, length}, 1);
  const auto cast = [&](NodeId x, DType to) {
    return builder.kernel()[x].dtype == to ? x : builder.Apply(Fn::kCast, to, {x});
  };
  const kernel::Index row = builder.Axis(0);
  const kernel::Index at = builder.Axis(1);
  const NodeId bits = builder.Load(builder.AddBuffer({.dtype = UnsignedOf(SizeOf(input.dtype))}),
                                   row * length + at);
  const NodeId ordinal =
      Ordinal(builder, cast(bits, DType::kUInt32), input.dtype, sort.As<ir::Sort>()->descending);
  const NodeId high =
      builder.Apply(Fn::kShl, dtype, {cast(ordinal, dtype), builder.Constant(dtype, half)});
  const NodeId key = builder.Apply(Fn::kOr, dtype, {high, cast(builder.Value(at), dtype)});
  const NodeId sorted =
      builder.Append({.op = kernel::Op::kSort, .dtype = dtype, .operands = {key}});
  const NodeId position = cast(cast(sorted, UnsignedOf(half / 8)), DType::kInt64);
  const NodeId is_wanted = builder.InRange(at, count);
  builder.Store(builder.AddBuffer({.dtype = DType::kInt64, .written = true}), row * count + at,
                position, std::nullopt, is_wanted);
  return {std::move(builder).Finish(), {sort.operands[0], id}, {id}};
}

}  // namespace subjit::fusion
