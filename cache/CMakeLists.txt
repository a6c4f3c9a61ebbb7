subjit_library(cache
  SOURCES
    counters.cc
    disk_tier.cc
    key_locks.cc
    memory_tier.cc
    program_cache.cc
    subgraph_registry.cc
  PUBLIC subjit_graph
  PRIVATE subjit_llvm_support)
