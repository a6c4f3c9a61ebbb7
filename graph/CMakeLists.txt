subjit_library(graph SOURCES graph.cc PUBLIC subjit_support)
