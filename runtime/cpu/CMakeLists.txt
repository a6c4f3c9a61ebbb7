subjit_library(cpu_runtime
  SOURCES
    cpu_device.cc
    memory_pool.cc
    object_loader.cc
    thread_pool.cc
  PUBLIC subjit_graph
  PRIVATE subjit_llvm)
