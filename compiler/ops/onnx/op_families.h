// The files of ops. Each gives its rows of the op table.

#ifndef SUBJIT_COMPILER_OPS_ONNX_OP_FAMILIES_H_
#define SUBJIT_COMPILER_OPS_ONNX_OP_FAMILIES_H_

#include <span>

#include "compiler/ops/op_info.h"

// X(function that returns the file's rows)
#define SUBJIT_OP_FAMILIES(X) \
  X(ActivationOps)            \
  X(AttentionOps)             \
  X(ConvolutionOps)           \
  X(ElementwiseOps)           \
  X(GeneratorOps)             \
  X(ImageNormalizationOps)    \
  X(IndexingOps)              \
  X(LossOps)                  \
  X(MatrixOps)                \
  X(MicrosoftAttentionOps)    \
  X(MicrosoftBlockOps)        \
  X(MicrosoftExpertOps)       \
  X(MicrosoftFusedOps)        \
  X(MicrosoftGroupQueryOps)   \
  X(MicrosoftQuantizedOps)    \
  X(NormalizationOps)         \
  X(PoolingOps)               \
  X(QuantizationOps)          \
  X(RecurrentOps)             \
  X(ReductionOps)             \
  X(RegionOps)                \
  X(ResizeOps)                \
  X(SamplingOps)              \
  X(ScanOps)                  \
  X(ShapeOps)                 \
  X(SignalOps)                \
  X(SlicingOps)               \
  X(TextOps)

namespace subjit::ops {

#define SUBJIT_DECLARE(family) std::span<const OpInfo> family();
SUBJIT_OP_FAMILIES(SUBJIT_DECLARE)
#undef SUBJIT_DECLARE

}  // namespace subjit::ops

#endif  // SUBJIT_COMPILER_OPS_ONNX_OP_FAMILIES_H_
