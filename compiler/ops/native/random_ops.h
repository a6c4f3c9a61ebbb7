// Random numbers as a function of an op's inputs, which those of ONNX's random ops are not.

#ifndef SUBJIT_COMPILER_OPS_NATIVE_RANDOM_OPS_H_
#define SUBJIT_COMPILER_OPS_NATIVE_RANDOM_OPS_H_

#include <span>

#include "compiler/ops/op_info.h"

namespace subjit::ops {

std::span<const OpInfo> RandomOps();

}  // namespace subjit::ops

#endif  // SUBJIT_COMPILER_OPS_NATIVE_RANDOM_OPS_H_
