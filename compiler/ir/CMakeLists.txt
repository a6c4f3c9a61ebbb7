subjit_library(ir
  SOURCES
    decompose.cc
    decompose_convolution.cc
    decompose_sort.cc
    dim.cc
    evaluate_convolution.cc
    rewrite.cc
  PUBLIC subjit_graph)
