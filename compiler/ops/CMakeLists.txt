subjit_library(ops
  SOURCES
    activation_ops.cc
    einsum.cc
    elementwise_ops.cc
    generator_ops.cc
    indexing_ops.cc
    lower.cc
    matrix_ops.cc
    normalization_ops.cc
    op_context.cc
    op_table.cc
    reduction_ops.cc
    shape_ops.cc
    slicing_ops.cc
  PUBLIC subjit_ir)
