subjit_library(cpu_math
  SOURCES math.cc
          math_elementary.cc
          math_lanes.cc
  PUBLIC subjit_support
  PRIVATE subjit_llvm)
