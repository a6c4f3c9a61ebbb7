// Element types.

#ifndef SUBJIT_GRAPH_DTYPE_H_
#define SUBJIT_GRAPH_DTYPE_H_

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
};

enum class DTypeKind : uint8_t { kBool, kSigned, kUnsigned, kFloat };

struct DTypeInfo {
  DType dtype;
  const char* name;  // As NumPy spells it.
  DTypeKind kind;
  int bytes;
  int onnx_code;  // TensorProto.DataType.
};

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

constexpr const DTypeInfo& Info(DType dtype) { return kDTypes[static_cast<int>(dtype)]; }
constexpr const char* Name(DType dtype) { return Info(dtype).name; }
constexpr int SizeOf(DType dtype) { return Info(dtype).bytes; }
constexpr bool IsFloat(DType dtype) { return Info(dtype).kind == DTypeKind::kFloat; }
constexpr bool IsSigned(DType dtype) { return Info(dtype).kind == DTypeKind::kSigned; }
constexpr bool IsUnsigned(DType dtype) { return Info(dtype).kind == DTypeKind::kUnsigned; }
constexpr bool IsInteger(DType dtype) { return IsSigned(dtype) || IsUnsigned(dtype); }
constexpr bool IsByte(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }
constexpr bool IsNarrowFloat(DType dtype) { return IsFloat(dtype) && SizeOf(dtype) == 2; }

// The type that arithmetic on `dtype` is done in: float32 for the 16-bit floats, else itself.
constexpr DType ComputeType(DType dtype) { return IsNarrowFloat(dtype) ? DType::kFloat32 : dtype; }

constexpr std::optional<DType> DTypeFromOnnx(int64_t code) {
  for (const DTypeInfo& info : kDTypes) {
    if (info.onnx_code == code) return info.dtype;
  }
  return std::nullopt;
}

}  // namespace subjit

#endif  // SUBJIT_GRAPH_DTYPE_H_
