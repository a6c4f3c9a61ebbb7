// Element types.

#ifndef SUBJIT_GRAPH_DTYPE_H_
#define SUBJIT_GRAPH_DTYPE_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

namespace subjit {

// A bool is one byte; any value but zero reads as true, and true is written as 1.
enum class DType : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,

  // These are only stored, moved and converted. Each element takes a byte, of which the low bits
  // are its code, as in ml_dtypes.
  kFloat8E4M3FN,
  kFloat8E4M3FNUZ,
  kFloat8E5M2,
  kFloat8E5M2FNUZ,
  kFloat8E8M0,
  kFloat4E2M1,
  kInt4,
  kUInt4,
  kInt2,
  kUInt2,
};

enum class DTypeKind : uint8_t { kBool, kSigned, kUnsigned, kFloat, kCoded };

struct DTypeInfo {
  DType dtype;
  const char* name;  // As NumPy spells it.
  DTypeKind kind;
  int bytes;
  int onnx_code;         // TensorProto.DataType.
  int bits = 8 * bytes;  // In an ONNX file, which packs the elements.
};

// Those that have arithmetic.
inline constexpr std::array<DTypeInfo, 13> kDTypes = {{
    {DType::kBool, "bool", DTypeKind::kBool, 1, 9},
    {DType::kInt8, "int8", DTypeKind::kSigned, 1, 3},
    {DType::kInt16, "int16", DTypeKind::kSigned, 2, 5},
    {DType::kInt32, "int32", DTypeKind::kSigned, 4, 6},
    {DType::kInt64, "int64", DTypeKind::kSigned, 8, 7},
    {DType::kUInt8, "uint8", DTypeKind::kUnsigned, 1, 2},
    {DType::kUInt16, "uint16", DTypeKind::kUnsigned, 2, 4},
    {DType::kUInt32, "uint32", DTypeKind::kUnsigned, 4, 12},
    {DType::kUInt64, "uint64", DTypeKind::kUnsigned, 8, 13},
    {DType::kFloat16, "float16", DTypeKind::kFloat, 2, 10},
    {DType::kBFloat16, "bfloat16", DTypeKind::kFloat, 2, 16},
    {DType::kFloat32, "float32", DTypeKind::kFloat, 4, 1},
    {DType::kFloat64, "float64", DTypeKind::kFloat, 8, 11},
}};

inline constexpr std::array<DTypeInfo, 10> kCodedDTypes = {{
    {DType::kFloat8E4M3FN, "float8_e4m3fn", DTypeKind::kCoded, 1, 17},
    {DType::kFloat8E4M3FNUZ, "float8_e4m3fnuz", DTypeKind::kCoded, 1, 18},
    {DType::kFloat8E5M2, "float8_e5m2", DTypeKind::kCoded, 1, 19},
    {DType::kFloat8E5M2FNUZ, "float8_e5m2fnuz", DTypeKind::kCoded, 1, 20},
    {DType::kFloat8E8M0, "float8_e8m0fnu", DTypeKind::kCoded, 1, 24},
    {DType::kFloat4E2M1, "float4_e2m1fn", DTypeKind::kCoded, 1, 23, 4},
    {DType::kInt4, "int4", DTypeKind::kCoded, 1, 22, 4},
    {DType::kUInt4, "uint4", DTypeKind::kCoded, 1, 21, 4},
    {DType::kInt2, "int2", DTypeKind::kCoded, 1, 26, 2},
    {DType::kUInt2, "uint2", DTypeKind::kCoded, 1, 25, 2},
}};

inline constexpr auto kEveryDType = [] {
  std::array<DTypeInfo, kDTypes.size() + kCodedDTypes.size()> all{};
  std::ranges::copy(kCodedDTypes, std::ranges::copy(kDTypes, all.begin()).out);
  return all;
}();

constexpr const DTypeInfo& Info(DType dtype) { return kEveryDType[static_cast<int>(dtype)]; }
constexpr const char* Name(DType dtype) { return Info(dtype).name; }
constexpr int SizeOf(DType dtype) { return Info(dtype).bytes; }
constexpr bool IsFloat(DType dtype) { return Info(dtype).kind == DTypeKind::kFloat; }
constexpr bool IsSigned(DType dtype) { return Info(dtype).kind == DTypeKind::kSigned; }
constexpr bool IsUnsigned(DType dtype) { return Info(dtype).kind == DTypeKind::kUnsigned; }
constexpr bool IsInteger(DType dtype) { return IsSigned(dtype) || IsUnsigned(dtype); }
constexpr bool IsCoded(DType dtype) { return Info(dtype).kind == DTypeKind::kCoded; }
constexpr bool IsByte(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }
constexpr bool IsNarrowFloat(DType dtype) { return IsFloat(dtype) && SizeOf(dtype) == 2; }

// The type that arithmetic on `dtype` is done in: float32 for the 16-bit floats, else itself.
constexpr DType ComputeType(DType dtype) { return IsNarrowFloat(dtype) ? DType::kFloat32 : dtype; }

constexpr std::optional<DType> DTypeFromOnnx(int64_t code) {
  for (const DTypeInfo& info : kEveryDType) {
    if (info.onnx_code == code) return info.dtype;
  }
  return std::nullopt;
}

}  // namespace subjit

#endif  // SUBJIT_GRAPH_DTYPE_H_
