// What ONNX's quantized ops and those of com.microsoft share.

#ifndef SUBJIT_COMPILER_OPS_ONNX_QUANTIZED_H_
#define SUBJIT_COMPILER_OPS_ONNX_QUANTIZED_H_

#include <optional>

#include "compiler/ops/op_context.h"

namespace subjit::ops {

inline constexpr DTypeSet kBytes(DType::kInt8, DType::kUInt8);

// Rounds halves to even, adds the zero point, and saturates to its dtype.
Value Quantize(Value scaled, Value zero_point);

// A scale or bias, shaped to broadcast against `product`. It is one number, or one per column, or
// already broadcasts.
Value OfColumns(Value parameter, const char* name, Value product);

struct QuantizedMatrix {
  Value bytes;
  Value scale;
  std::optional<Value> zero_point;
};

// The exact product of the integers, then scaled, in the dtype of the scales.
Value ScaledProduct(OpContext& op, const QuantizedMatrix& a, const QuantizedMatrix& b,
                    std::optional<Value> bias);

// Field `position` of each byte, where they have `bits` each, the lowest first. Both broadcast.
Value FieldOfBytes(Value bytes, int bits, Value position);

// All fields in order along the last axis, cut to `count`.
Value UnpackBytes(Value bytes, int bits, Dim count);

}  // namespace subjit::ops

#endif  // SUBJIT_COMPILER_OPS_ONNX_QUANTIZED_H_
