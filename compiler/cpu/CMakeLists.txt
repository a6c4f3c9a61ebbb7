subjit_library(cpu_math
  SOURCES math.cc
          math_elementary.cc
          math_lanes.cc
  PUBLIC subjit_support
  PRIVATE subjit_llvm)

subjit_library(cpu
  SOURCES accumulator.cc
          code.cc
          emit_loops.cc
          emit_tiles.cc
          object.cc
          operand_copies.cc
          schedule.cc
          schedule_loops.cc
          schedule_tiles.cc
          scope.cc
          target.cc
  PUBLIC subjit_kernel
  PRIVATE subjit_cpu_math subjit_llvm)
