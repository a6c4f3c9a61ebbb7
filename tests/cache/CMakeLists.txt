subjit_test(cache
  SOURCES
    disk_tier_test.cc
    memory_tier_test.cc
    program_cache_test.cc
    subgraph_registry_test.cc
  LIBRARIES subjit_cache subjit_testing)
