subjit_library(ir SOURCES dim.cc PUBLIC subjit_graph)
