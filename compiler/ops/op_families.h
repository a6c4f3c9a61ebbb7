// The files of ops. Each gives its rows of the op table.

#ifndef SUBJIT_COMPILER_OPS_OP_FAMILIES_H_
#define SUBJIT_COMPILER_OPS_OP_FAMILIES_H_

#include <span>

#include "compiler/ops/op_table.h"

// X(function that returns the file's rows)
#define SUBJIT_OP_FAMILIES(X) \
  X(ActivationOps)            \
  X(ElementwiseOps)           \
  X(GeneratorOps)             \
  X(IndexingOps)              \
  X(MatrixOps)                \
  X(NormalizationOps)         \
  X(ReductionOps)             \
  X(ShapeOps)                 \
  X(SlicingOps)

namespace subjit::ops {

#define SUBJIT_DECLARE(family) std::span<const OpInfo> family();
SUBJIT_OP_FAMILIES(SUBJIT_DECLARE)
#undef SUBJIT_DECLARE

}  // namespace subjit::ops

#endif  // SUBJIT_COMPILER_OPS_OP_FAMILIES_H_
