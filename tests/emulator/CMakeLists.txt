# A stand-in for HIP, CUDA and their compilers that runs kernels on the CPU. See docs/gpu.md. Never installed.

find_path(SUBJIT_HIP_INCLUDE_DIR hip/hip_runtime_api.h HINTS ENV ROCM_PATH PATHS /opt/rocm
  PATH_SUFFIXES include)
# PyTorch's wheels bring CUDA's headers.
file(GLOB cuda_wheel ${PROJECT_SOURCE_DIR}/.venv/lib/*/site-packages/nvidia/cu13)
find_path(SUBJIT_CUDA_INCLUDE_DIR cuda.h HINTS ENV CUDA_PATH PATHS /usr/local/cuda ${cuda_wheel}
  PATH_SUFFIXES include)

add_library(subjit_vendor_headers INTERFACE)
target_compile_definitions(subjit_vendor_headers INTERFACE __HIP_PLATFORM_AMD__)
foreach(vendor IN ITEMS HIP CUDA)
  if(SUBJIT_${vendor}_INCLUDE_DIR)
    target_include_directories(subjit_vendor_headers SYSTEM INTERFACE
      ${SUBJIT_${vendor}_INCLUDE_DIR})
    target_compile_definitions(subjit_vendor_headers INTERFACE SUBJIT_HAS_${vendor}_HEADERS)
  endif()
endforeach()

# subjit_use_emulator(TEST GPU) makes the GPUs of a CTest test the emulator's, or disables the test if
# there is no emulator. GPU is a wave size for HIP, or cuda.
function(subjit_use_emulator test gpu)
  if(NOT TARGET subjit_emulator OR (gpu STREQUAL cuda AND NOT SUBJIT_CUDA_INCLUDE_DIR))
    set_property(TEST ${test} PROPERTY DISABLED TRUE)
    return()
  endif()
  set(libraries HIP HIPRTC)
  if(gpu STREQUAL cuda)
    set(libraries CUDA NVRTC)
    set(gpu 32)
  endif()
  list(TRANSFORM libraries REPLACE "(.+)" "SUBJIT_\\1_LIBRARY=$<TARGET_FILE:subjit_emulator>")
  set_property(TEST ${test} APPEND PROPERTY ENVIRONMENT
    ${libraries} SUBJIT_EMULATOR_WAVE_SIZE=${gpu} SUBJIT_GPU_POOL_MB=0)
endfunction()

# Two releases of NVRTC in one toolkit's folder, for the tests of choosing between them.
foreach(release IN ITEMS 12 13)
  add_library(subjit_mock_nvrtc${release} SHARED mock_nvrtc.cc)
  target_compile_definitions(subjit_mock_nvrtc${release} PRIVATE SUBJIT_MOCK_RELEASE=${release})
  set_target_properties(subjit_mock_nvrtc${release} PROPERTIES
    OUTPUT_NAME nvrtc
    SUFFIX .so.${release}
    CXX_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock-cuda/lib64)
endforeach()

if(NOT SUBJIT_HIP_INCLUDE_DIR OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(STATUS "The GPU emulator needs HIP's headers and x86-64: its tests are disabled")
  return()
endif()

add_library(subjit_emulator SHARED
  allocation.cc
  fiber.cc
  grid.cc
  hip_api.cc
  hip_graph_api.cc
  hiprtc_api.cc
  machine.cc
  machine_streams.cc
  scratch_directory.cc
  stream.cc)
target_include_directories(subjit_emulator PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(subjit_emulator
  PUBLIC subjit_vendor_headers
  PRIVATE absl::strings ${CMAKE_DL_LIBS})
target_compile_definitions(subjit_emulator PRIVATE
  SUBJIT_EMULATOR_COMPILER="${CMAKE_CXX_COMPILER}"
  SUBJIT_EMULATOR_PRELUDE="${CMAKE_CURRENT_SOURCE_DIR}/prelude.h")
# Sanitizers cannot follow a switch of stacks.
target_compile_options(subjit_emulator PRIVATE -O2 -fno-sanitize=all)
# Its calls to its own functions must not reach a real HIP in the same process.
target_link_options(subjit_emulator PRIVATE LINKER:-Bsymbolic-functions)

if(SUBJIT_CUDA_INCLUDE_DIR)
  target_sources(subjit_emulator PRIVATE cuda_api.cc cuda_graph_api.cc)
endif()

add_library(subjit_mock_nccl SHARED mock_nccl.cc)
target_link_libraries(subjit_mock_nccl PRIVATE subjit_emulator absl::strings)

subjit_test(emulator SOURCES emulator_test.cc LIBRARIES subjit_emulator)
add_test(NAME emulator_wave32 COMMAND emulator_test)
subjit_use_emulator(emulator 64)
subjit_use_emulator(emulator_wave32 32)
