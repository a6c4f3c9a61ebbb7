subjit_library(graph
  SOURCES
    float16.cc
    graph.cc
    tensor.cc
  PUBLIC subjit_support)
