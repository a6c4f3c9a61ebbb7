subjit_library(gpu_runtime
  SOURCES cublas.cc
          cuda_driver.cc
          cuda_graph.cc
          cudnn.cc
          driver.cc
          gpu_device.cc
          hip_driver.cc
          hip_graph.cc
          memory_pool.cc
          readback.cc
          staging.cc
  PUBLIC subjit_compiler)
