// Conversions of the dtypes that have no arithmetic: float8, float4, and integers of 2 and 4 bits.

#ifndef SUBJIT_COMPILER_OPS_ONNX_CODED_H_
#define SUBJIT_COMPILER_OPS_ONNX_CODED_H_

#include "compiler/ops/op_context.h"

namespace subjit::ops {

inline constexpr DTypeSet kCodedIntegers(DType::kInt4, DType::kUInt4, DType::kInt2, DType::kUInt2);

// The same numbers as float32, int8 or uint8. Any other dtype stays as it is.
Value Decode(Value x);

// Cast, for every dtype. Floats follow the node's attributes saturate and round_mode, and integers
// wrap.
Value Convert(OpContext& op, Value x, DType to);

// Limits `x` to the range of one of kCodedIntegers.
Value ClampToRange(Value x, DType dtype);

}  // namespace subjit::ops

#endif  // SUBJIT_COMPILER_OPS_ONNX_CODED_H_
