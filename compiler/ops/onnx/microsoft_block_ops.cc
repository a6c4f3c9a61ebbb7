// The ops of com.microsoft whose weights have 2 to 8 bits, and a scale for each block of them.

#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "compiler/ops/checks.h"
#include "compiler/ops/onnx/coded.h"
#include "compiler/ops/onnx/delegate.h"
#include "compiler/ops/onnx/microsoft.h"
#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/onnx/quantized.h"

namespace subjit::ops {
namespace {

constexpr DTypeSet kUInt8(DType::kUInt8);

int ReadBits(OpContext& op) {
  const int64_t bits = op.Int("bits", 4);
  if (bits == 2 || bits == 4 || bits == 8) return static_cast<int>(bits);
  op.Invalid("attribute bits is ", bits, "; expected 2, 4 or 8");
  return 8;
}

int64_t ReadBlockSize(OpContext& op, std::optional<int64_t> fallback = std::nullopt) {
  constexpr int64_t kSmallest = 16;
  const int64_t size = PositiveInt(op, "block_size", fallback);
  if (size >= kSmallest && std::has_single_bit(static_cast<uint64_t>(size))) return size;
  op.Invalid("attribute block_size is ", size, "; expected a power of 2, from ", kSmallest);
  return kSmallest;
}

// An input that may come flat, or with these dims.
Value InputAs(OpContext& op, int position, const char* name, DTypeSet dtypes, const Dims& dims) {
  const Value x = op.Input(position);
  if (CheckDType(x, name, dtypes) && x.size() != Product(dims)) CheckDims(x, name, dims);
  return Reshape(x, dims);
}

// A weight matrix is [N, blocks, fields, bytes]: a block takes the first field of each of its
// bytes, then the second, and so on. That unpacks whole vectors, and the rows of A are read in that
// order.
struct Blocks {
  Dim n;
  Dim k;
  int64_t size;
  int bits;

  Dim count() const { return CeilDiv(k, size); }
  int64_t fields() const { return 8 / bits; }
  int64_t bytes() const { return size / fields(); }

  // `a` as [rows, blocks, size], in its own order.
  Value Rows(Value a) const {
    if (!CheckRank(a, "A", 1, ir::kMaxRank)) return a;
    Dims dims = a.dims();
    dims.back() = k;
    if (!CheckDims(a, "A", dims)) return a;
    const Dim rows = Product(std::span(dims).first(dims.size() - 1));
    return Reshape(PadAxis(Reshape(a, {rows, k}), 1, 0, count() * size - k, 0),
                   {rows, count(), size});
  }

  // Those rows in the order of the weights.
  Value Swapped(Value rows) const {
    const Value split = Reshape(rows, {rows.dim(0), count(), bytes(), fields()});
    return Reshape(Transpose(split, {0, 1, 3, 2}), {rows.dim(0), count(), size});
  }

  Value Multiply(Value a, Value rows, Value weights) const {
    const Value y = Dot(Reshape(rows, {rows.dim(0), count(), fields(), bytes()}),
                        Transpose(weights, {1, 2, 3, 0}), 0, 3);
    if (!a.builder().ok()) return a;
    Dims dims = a.dims();
    dims.back() = n;
    return Reshape(y, dims);
  }
};

// Each block is rounded to multiples of a 127th of its largest magnitude.
Value RoundedToBytes(const Blocks& blocks, Value rows) {
  constexpr int kLargest = 127;
  const Value scale = Reduce(Fn::kMax, Abs(rows), {2}, kKeepDims) / kLargest;
  const Value bytes = Cast(Round(blocks.Swapped(rows) / scale), DType::kInt8);
  return Cast(bytes, scale.dtype()) * scale;
}

// [N, blocks], as floats.
Value ReadZeroPoints(OpContext& op, const Blocks& blocks, DType dtype) {
  const Dims dims = {blocks.n, blocks.count()};
  if (!op.HasInput(3)) return op.builder().Full(dtype, dims, 1 << (blocks.bits - 1));
  if (IsFloat(op.Input(3).dtype()))
    return Cast(InputAs(op, 3, "zero_points", kFloats, dims), dtype);
  const Value packed =
      InputAs(op, 3, "zero_points", kUInt8, {blocks.n, CeilDiv(blocks.count(), blocks.fields())});
  return Cast(UnpackBytes(packed, blocks.bits, blocks.count()), dtype);
}

Value BuildMatMulNBits(OpContext& op) {
  constexpr int kInt8Level = 4;
  const Value a = op.Input(0);
  const Blocks blocks = {PositiveInt(op, "N"), PositiveInt(op, "K"), ReadBlockSize(op),
                         ReadBits(op)};
  const Dims per_block = {blocks.n, blocks.count(), 1, 1};
  const Value packed = InputAs(op, 1, "B", kUInt8, {blocks.n, blocks.count(), 1, blocks.bytes()});
  Value scales = Widen(InputAs(op, 2, "scales", DTypeSet(a.dtype()), {blocks.n, blocks.count()}));
  Value zeros = ReadZeroPoints(op, blocks, scales.dtype());
  for (Value* each : {&scales, &zeros}) {
    if (!op.HasInput(4)) {
      *each = Reshape(*each, per_block);
      continue;
    }
    // Each of A's columns names its block.
    const Value groups = blocks.Rows(InputAs(op, 4, "g_idx", kIndexTypes, {blocks.k}));
    *each =
        Take(*each, 1,
             Reshape(blocks.Swapped(groups), {blocks.count(), blocks.fields(), blocks.bytes()}));
  }
  const Value fields =
      FieldOfBytes(packed, blocks.bits, op.builder().Positions(blocks.fields(), 2, 4));
  const Value weights = op.Narrow((Cast(fields, scales.dtype()) - zeros) * scales);

  const Value rows = blocks.Rows(a);
  const bool rounds = op.Int("accuracy_level", 0) == kInt8Level && a.dtype() == DType::kFloat32;
  const Value y =
      blocks.Multiply(a, rounds ? RoundedToBytes(blocks, rows) : blocks.Swapped(rows), weights);
  return op.HasInput(5) ? op.Narrow(Widen(y) + WideInputOrZeros(op, 5, "bias", {blocks.n})) : y;
}

absl::Status CheckMatMulNBits(const GraphNode& node) {
  return RefuseFlag(node, "weight_prepacked");
}

// The codes of bitsandbytes. NF4's are quantiles of the normal distribution (Dettmers et al.,
// 2023).
constexpr std::array<float, 16> kFp4 = {0,        1.0 / 192, 2.0 / 3,  1,          1.0 / 3,  0.5,
                                        1.0 / 6,  0.25,      -0.0,     -1.0 / 192, -2.0 / 3, -1,
                                        -1.0 / 3, -0.5,      -1.0 / 6, -0.25};
constexpr std::array<float, 16> kNf4 = {-1,
                                        -0.6961928009986877,
                                        -0.5250730514526367,
                                        -0.39491748809814453,
                                        -0.28444138169288635,
                                        -0.18477343022823334,
                                        -0.09105003625154495,
                                        0,
                                        0.07958029955625534,
                                        0.16093020141124725,
                                        0.24611230194568634,
                                        0.33791524171829224,
                                        0.44070982933044434,
                                        0.5626170039176941,
                                        0.7229568362236023,
                                        1};

// Selects, since a product's operand cannot gather.
Value LookUp(std::span<const float> table, Value codes) {
  if (table.size() == 1) return codes.builder().Scalar(DType::kFloat32, table[0]);
  const size_t half = table.size() / 2;
  return Select(Equal(codes & half, 0), LookUp(table.first(half), codes),
                LookUp(table.last(half), codes));
}

// The blocks run over the flattened [N, K], and a byte's high half comes first.
Value BuildMatMulBnb4(OpContext& op) {
  const Value a = op.Input(0);
  const Blocks blocks = {PositiveInt(op, "N"), PositiveInt(op, "K"), ReadBlockSize(op), 4};
  const int64_t type = op.Int("quant_type");
  if (type != 0 && type != 1)
    return op.Invalid("attribute quant_type is ", type, "; expected 0 or 1");
  const Blocks flat = {1, blocks.n * blocks.k, blocks.size, 4};
  const Value given = InputAs(op, 1, "B", kUInt8, {CeilDiv(flat.k, 2)});
  const Value packed = Reshape(PadAxis(given, 0, 0, flat.count() * flat.bytes() - given.dim(0), 0),
                               {flat.count(), 1, flat.bytes()});
  const Value codes = FieldOfBytes(packed, 4, 1 - op.builder().Positions(2, 1, 3));
  const Value weights =
      op.Narrow(LookUp(type == 0 ? kFp4 : kNf4, Cast(codes, DType::kInt32)) *
                Widen(InputAs(op, 2, "absmax", DTypeSet(a.dtype()), {flat.count(), 1, 1})));
  const bool is_transposed = op.Flag("transB", true);
  if (is_transposed && blocks.k.IsMultipleOf(blocks.size)) {
    return blocks.Multiply(a, blocks.Swapped(blocks.Rows(a)),
                           Reshape(weights, {blocks.n, blocks.count(), 2, blocks.bytes()}));
  }
  const Value in_order = Reshape(Transpose(weights, {0, 2, 1}), {flat.count() * flat.size});
  const Value matrix = Reshape(Slice(in_order, 0, 0, flat.k), {blocks.n, blocks.k});
  return MatMul(a, is_transposed ? Transpose(matrix, {1, 0}) : matrix);
}

// An index out of range gives zeros. Only uint8 is packed along its last axis, and only floats may
// have a scale for whole rows or for several.
Value BuildGatherBlockQuantized(OpContext& op) {
  const Value data = op.Input(0);
  const bool is_bytes = data.dtype() == DType::kUInt8;
  const bool is_float = !is_bytes && !kCodedIntegers.contains(data.dtype());
  const int bits = is_bytes ? ReadBits(op) : 8;
  const int axis = op.Axis(op.Int("gather_axis", 0), data.rank());
  const int quantized_axis = op.Axis(op.Int("quantize_axis", 1), data.rank());
  const int64_t block = is_float && op.Int("block_size", 128) == 0
                            ? Max(data.dim(quantized_axis), 1).value()
                            : ReadBlockSize(op, 128);
  if (!CheckDType(op.Input(1), "indices", kIndexTypes) ||
      !CheckDType(op.Input(2), "scales", kFloats) || !CheckRank(op.Input(2), "scales", data.rank()))
    return data;
  if (bits < 8 && axis == data.rank() - 1) return op.Invalid("gather_axis is the packed axis");

  Dims dims = data.dims();
  dims.back() *= 8 / bits;
  const Dim width = dims.back();
  dims[quantized_axis] = CeilDiv(dims[quantized_axis], block);
  if (!(is_float ? CheckBroadcasts : CheckDims)(op.Input(2), "scales", dims)) return data;
  const Value wrapped = WrapIndices(op.Input(1), data.dim(axis));
  const Value indices = Clamp(wrapped, 0, data.dim(axis) - 1);
  const Value blocks = axis == quantized_axis ? indices / block : indices;
  const auto unpack = [&](Value x, Dim count) {
    return bits == 8 ? x : UnpackBytes(x, bits, count);
  };
  const Value scales = Take(Broadcast(op.Input(2), dims), axis, blocks);
  Value zeros = op.builder().Full(data.dtype(), scales.dims(), is_bytes ? 1 << (bits - 1) : 0);
  if (op.HasInput(3)) {
    Dims packed = dims;
    packed.back() = CeilDiv(dims.back(), 8 / bits);
    const Value given = InputAs(op, 3, "zero_points", DTypeSet(data.dtype()), packed);
    zeros = unpack(Take(given, axis, blocks), dims.back());
  }
  const Value codes = unpack(Take(data, axis, indices), width);
  const auto wide = [](Value x) { return Cast(Decode(x), DType::kFloat32); };
  const int64_t moved_axis = quantized_axis + (quantized_axis > axis ? indices.rank() - 1 : 0);
  const Value y = axis == quantized_axis
                      ? Cast((wide(codes) - wide(zeros)) * wide(scales), scales.dtype())
                      : Delegate(op, "DequantizeLinear", {codes, scales, zeros},
                                 {{"axis", moved_axis}, {"block_size", block}});
  const ir::Axes axes = AxisRange(axis, axis + indices.rank());
  return Select(Broadcast(Equal(indices, wrapped), y.dims(), axes), y, 0);
}

constexpr Interval kFirst = {1, 1};

constexpr OpInfo kOps[] = {
    {"com.microsoft.GatherBlockQuantized",
     kFirst,
     {3, 4},
     kUInt8 | kCoded,
     BuildGatherBlockQuantized},
    {"com.microsoft.MatMulBnb4", kFirst, {3, 3}, kFloats, BuildMatMulBnb4},
    {"com.microsoft.MatMulNBits",
     kFirst,
     {3, 6},
     kFloats,
     BuildMatMulNBits,
     {.check_support = CheckMatMulNBits}},
};

}  // namespace

std::span<const OpInfo> MicrosoftBlockOps() { return kOps; }

}  // namespace subjit::ops
