subjit_test(gpu_kernels
  SOURCES cases.cc kernels_test.cc
  LIBRARIES subjit_runtime subjit_testing)

# With SUBJIT_DEVICE=cuda or hip, the same program runs the cases on a real GPU.
foreach(wave_size IN ITEMS 32 64)
  add_test(NAME gpu_kernels_wave${wave_size} COMMAND gpu_kernels_test --gtest_filter=*Runs*)
  set_property(TEST gpu_kernels_wave${wave_size} PROPERTY ENVIRONMENT SUBJIT_DEVICE=hip)
  subjit_use_emulator(gpu_kernels_wave${wave_size} ${wave_size})
endforeach()
