subjit_library(gpu_runtime
  SOURCES cuda_driver.cc
          cuda_graph.cc
          driver.cc
          gpu_device.cc
          hip_driver.cc
          memory_pool.cc
          readback.cc
  PUBLIC subjit_compiler)
