subjit_library(gpu
  SOURCES access.cc
          emit.cc
          emit_sweep.cc
          emit_tiling.cc
          emit_transpose.cc
          kernel_writer.cc
          node_emitter.cc
          prelude.cc
          rtc.cc
          schedule.cc
          schedule_sweep.cc
          schedule_tiling.cc
          target.cc
          tile_prelude.cc
  PUBLIC subjit_kernel
  PRIVATE ${CMAKE_DL_LIBS})
