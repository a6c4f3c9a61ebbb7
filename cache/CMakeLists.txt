subjit_library(cache
  SOURCES
    subgraph_registry.cc
  PUBLIC subjit_graph)
