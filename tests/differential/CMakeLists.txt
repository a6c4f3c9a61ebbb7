add_executable(differential_test
  attention_steps.cc
  draft.cc
  elementwise_steps.cc
  gradients.cc
  host.cc
  invariant_steps.cc
  layer_steps.cc
  loop_steps.cc
  movement_steps.cc
  product_steps.cc
  quantized_steps.cc
  random_graph_test.cc
  ranks.cc
  reduction_steps.cc
  size_classes.cc
  sketch.cc
  term.cc
  trial.cc
  vector_steps.cc
  window_steps.cc)
# These touch every element.
set_source_files_properties(draft.cc gradients.cc trial.cc PROPERTIES
  COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(differential_test PRIVATE subjit_runtime subjit_testing GTest::gmock_main)
target_precompile_headers(differential_test REUSE_FROM precompiled_for_tests)

if(SUBJIT_MEASURE_COVERAGE)
  foreach(layer IN ITEMS fusion kernel cpu cpu_passes cpu_schedule cpu_emit gpu gpu_passes gpu_schedule gpu_emit)
    target_compile_options(subjit_${layer} PRIVATE -fprofile-instr-generate -fcoverage-mapping)
    target_link_options(subjit_${layer} INTERFACE -fprofile-instr-generate)
  endforeach()
endif()

# random_graphs(NAME FIRST_SEED COUNT [VARIABLE=VALUE]...)
function(random_graphs name seed count)
  add_test(NAME differential_${name} COMMAND differential_test)
  set_property(TEST differential_${name} PROPERTY ENVIRONMENT
    SUBJIT_TEST_SEED=${seed} SUBJIT_TEST_COUNT=${count} ${ARGN})
endfunction()

# Forced candidates need no large tensors.
set(forced SUBJIT_TEST_CANDIDATES=1 SUBJIT_TEST_SCALE=0.1)

# Under qemu, one processor for each of Arm's levels. Forcing candidates is slow there.
if(CMAKE_CROSSCOMPILING_EMULATOR)
  set(cpus max neoverse-n1 cortex-a72)
  set(thousands 10 60 70)
  foreach(cpu seed IN ZIP_LISTS cpus thousands)
    random_graphs(${cpu} ${seed}000 700 QEMU_CPU=${cpu})
    random_graphs(quantized_${cpu} ${seed}809 60 SUBJIT_TEST_STEP=16 QEMU_CPU=${cpu})
  endforeach()
  random_graphs(candidates 30000 8 ${forced})
  random_graphs(attention 40007 4 SUBJIT_TEST_STEP=16 ${forced})
  random_graphs(quantized 50009 8 SUBJIT_TEST_STEP=16 ${forced})
  random_graphs(smmla 80169 2 SUBJIT_TEST_STEP=48 ${forced})  # Their sums are multiples of 8.
  return()
endif()

# The machine's own target, which is AVX-512 where it has that. The few are for sanitizers.
random_graphs(cpu 10000 800)
random_graphs(few 0 150)
random_graphs(candidates 30000 20 ${forced})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  random_graphs(avx2 20000 800 SUBJIT_ARCH=x86-64-v3)
  random_graphs(few_avx2 1000 150 SUBJIT_ARCH=x86-64-v3)
  random_graphs(candidates_avx2 31000 20 ${forced} SUBJIT_ARCH=x86-64-v3)
endif()

# Attention alone.
set(attention SUBJIT_TEST_STEP=16 ${forced})
random_graphs(attention 40007 12 ${attention})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  random_graphs(attention_avx2 41015 16 ${attention} SUBJIT_ARCH=x86-64-v3)
endif()

# Quantized layers alone.
random_graphs(quantized 50009 10 SUBJIT_TEST_STEP=16 ${forced})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  random_graphs(quantized_avx2 51017 10 SUBJIT_TEST_STEP=16 ${forced} SUBJIT_ARCH=x86-64-v3)
endif()

# Sorts and scans alone, and depthwise layers alone.
random_graphs(sorts 95025 24 SUBJIT_TEST_STEP=32 ${forced})
random_graphs(windows 96018 3 SUBJIT_TEST_STEP=32 ${forced})

random_graphs(gradients 0 200 SUBJIT_TEST_GRADIENTS=1 SUBJIT_TEST_SCALE=0.1)

# split_graphs(NAME LAUNCHER RANKS FIRST_SEED COUNT [VARIABLE=VALUE]...)
function(split_graphs name launcher ranks seed count)
  add_test(NAME differential_${name} COMMAND ${launcher} -n ${ranks} $<TARGET_FILE:differential_test>)
  set_property(TEST differential_${name} PROPERTY ENVIRONMENT SUBJIT_TEST_SEED=${seed}
    SUBJIT_TEST_COUNT=${count} SUBJIT_TEST_SCALE=0.1 SUBJIT_THREADS=1 ${ARGN})
endfunction()

split_graphs(2_ranks mpiexec.mpich 2 90000 80)
split_graphs(3_ranks mpiexec.mpich 3 91000 60)
split_graphs(4_ranks mpiexec.mpich 4 92000 40)
split_graphs(split_gradients "mpiexec.openmpi;--allow-run-as-root;--oversubscribe" 2 93000 50
  SUBJIT_TEST_GRADIENTS=1)

# The emulator runs the graphs into an empty cache folder. The real hiprtc then compiles every
# program in that folder for a GPU with the same wave size.
function(random_gpu_graphs wave_size arch seed count)
  set(wave wave${wave_size})
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${wave})
  add_test(NAME differential_${wave}_clear COMMAND ${CMAKE_COMMAND} -E rm -rf ${folder})
  random_graphs(${wave} ${seed} ${count} SUBJIT_DEVICE=hip SUBJIT_CACHE_DIR=${folder})
  subjit_use_emulator(differential_${wave} ${wave_size})
  add_test(NAME differential_${arch}
    COMMAND subjit_cli warm --from ${folder} --device hip --arch ${arch} --bundle /dev/null)

  set_tests_properties(differential_${wave}_clear PROPERTIES FIXTURES_SETUP ${wave}_empty)
  set_tests_properties(differential_${wave} PROPERTIES
    FIXTURES_REQUIRED ${wave}_empty FIXTURES_SETUP ${wave}_filled)
  set_tests_properties(differential_${arch} PROPERTIES FIXTURES_REQUIRED ${wave}_filled)
endfunction()

if(TARGET subjit_emulator)
  random_gpu_graphs(64 gfx90a 2000 30)
  random_gpu_graphs(32 gfx1030 3000 30)
  random_graphs(candidates_cuda 32000 4 ${forced} SUBJIT_DEVICE=cuda)
  subjit_use_emulator(differential_candidates_cuda cuda)
  random_graphs(attention_cuda 42039 4 ${attention} SUBJIT_DEVICE=cuda)
  subjit_use_emulator(differential_attention_cuda cuda)
  random_graphs(attention_hip 43015 3 ${attention} SUBJIT_DEVICE=hip)
  subjit_use_emulator(differential_attention_hip 64)
  random_graphs(quantized_cuda 52009 16 SUBJIT_TEST_STEP=16 SUBJIT_TEST_SCALE=0.1 SUBJIT_DEVICE=cuda)
  subjit_use_emulator(differential_quantized_cuda cuda)
  random_graphs(decode_cuda 44006 3 SUBJIT_TEST_STEP=16 ${forced} SUBJIT_DEVICE=cuda)
  subjit_use_emulator(differential_decode_cuda cuda)
  random_graphs(layers_cuda 45013 12 SUBJIT_TEST_STEP=16 SUBJIT_CANDIDATE=3 SUBJIT_TEST_SCALE=0.1 SUBJIT_DEVICE=cuda)
  subjit_use_emulator(differential_layers_cuda cuda)
  random_graphs(sorts_cuda 97009 10 SUBJIT_TEST_STEP=32 SUBJIT_CANDIDATE=1 SUBJIT_TEST_SCALE=0.1 SUBJIT_DEVICE=cuda)
  subjit_use_emulator(differential_sorts_cuda cuda)
  random_graphs(sorts_hip 98001 10 SUBJIT_TEST_STEP=32 SUBJIT_TEST_SCALE=0.1 SUBJIT_DEVICE=hip)
  subjit_use_emulator(differential_sorts_hip 64)
  random_graphs(gradients_cuda 94000 16 SUBJIT_TEST_GRADIENTS=1 SUBJIT_TEST_SCALE=0.1 SUBJIT_DEVICE=cuda)
  subjit_use_emulator(differential_gradients_cuda cuda)
  random_graphs(candidates_hip 18 2 ${forced} SUBJIT_DEVICE=hip)
  subjit_use_emulator(differential_candidates_hip 64)

  # Each generation of AMD's matrix units, on products, attention and quantized layers.
  set(kinds products attention quantized)
  set(remainders 3 7 9)
  set(counts 16 8 10)
  set(first 64000)
  foreach(arch IN ITEMS gfx90a gfx942 gfx1100 gfx1201)
    math(EXPR first "${first} + 1600")
    foreach(kind remainder count IN ZIP_LISTS kinds remainders counts)
      math(EXPR seed "${first} + ${remainder}")
      random_graphs(${kind}_${arch} ${seed} ${count} SUBJIT_TEST_STEP=16 SUBJIT_TEST_SCALE=0.1
        SUBJIT_DEVICE=hip SUBJIT_EMULATOR_ARCH=${arch})
      subjit_use_emulator(differential_${kind}_${arch} 64)
    endforeach()
  endforeach()
endif()
