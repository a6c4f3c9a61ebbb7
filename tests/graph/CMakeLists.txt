subjit_test(graph
  SOURCES
    tensor_test.cc
  LIBRARIES subjit_testing)
