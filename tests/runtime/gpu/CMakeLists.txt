# It loads the real libraries, so it stays out of any process that links the emulator.
subjit_test(gpu_driver
  SOURCES driver_test.cc libraries_test.cc targets_test.cc
  LIBRARIES subjit_devices subjit_vendor_headers)
if(EXISTS ${SUBJIT_CUDA_INCLUDE_DIR}/../lib64/stubs/libcuda.so)
  target_compile_definitions(gpu_driver_test PRIVATE
    SUBJIT_CUDA_STUB="${SUBJIT_CUDA_INCLUDE_DIR}/../lib64/stubs/libcuda.so")
endif()

if(TARGET subjit_emulator)
  subjit_test(gpu_device
    SOURCES gpu_device_test.cc
    LIBRARIES subjit_devices subjit_emulator)
  target_compile_definitions(gpu_device_test PRIVATE
    SUBJIT_EMULATOR_LIBRARY="$<TARGET_FILE:subjit_emulator>")
endif()

# With no GPU, only the tests of scratch memory run.
subjit_test(queue
  SOURCES capture_test.cc host.cc queue_test.cc scratch_test.cc
  LIBRARIES subjit_runtime subjit_testing)
foreach(gpu IN ITEMS hip cuda)
  add_test(NAME queue_${gpu} COMMAND queue_test)
  set_property(TEST queue_${gpu} PROPERTY ENVIRONMENT SUBJIT_DEVICE=${gpu})
endforeach()
subjit_use_emulator(queue_hip 64)
subjit_use_emulator(queue_cuda cuda)
set_property(TEST queue_hip queue_cuda APPEND PROPERTY ENVIRONMENT SUBJIT_GPU_POOL_MB=64)
