add_executable(differential_test
  draft.cc
  elementwise_steps.cc
  host.cc
  movement_steps.cc
  random_graph_test.cc
  reduction_steps.cc
  sketch.cc
  term.cc
  trial.cc)
target_link_libraries(differential_test PRIVATE subjit_runtime subjit_testing GTest::gmock_main)

# random_graphs(NAME FIRST_SEED COUNT [ENVIRONMENT ...] [ARGUMENTS ...])
function(random_graphs name seed count)
  cmake_parse_arguments(arg "" "" "ENVIRONMENT;ARGUMENTS" ${ARGN})
  add_test(NAME differential_${name} COMMAND differential_test ${arg_ARGUMENTS})
  set_property(TEST differential_${name} PROPERTY ENVIRONMENT
    SUBJIT_TEST_SEED=${seed} SUBJIT_TEST_COUNT=${count} ${arg_ENVIRONMENT})
endfunction()

# The machine's own target, which is AVX-512 where it has that.
random_graphs(cpu 0 400)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  random_graphs(avx2 1000 400 ENVIRONMENT SUBJIT_ARCH=x86-64-v3)
endif()

# The graphs that the emulator runs at a wave size also go through hiprtc, for a GPU that has it.
function(random_gpu_graphs wave_size arch seed count)
  random_graphs(wave${wave_size} ${seed} ${count} ENVIRONMENT SUBJIT_DEVICE=hip)
  subjit_use_emulator(differential_wave${wave_size} ${wave_size})
  random_graphs(${arch} ${seed} ${count}
    ENVIRONMENT SUBJIT_DEVICE=hip SUBJIT_ARCH=${arch}
    ARGUMENTS --gtest_also_run_disabled_tests --gtest_filter=*Compile)
  if(NOT SUBJIT_HIP_INCLUDE_DIR)
    set_property(TEST differential_${arch} PROPERTY DISABLED TRUE)
  endif()
endfunction()

random_gpu_graphs(64 gfx90a 2000 30)
random_gpu_graphs(32 gfx1030 3000 30)
