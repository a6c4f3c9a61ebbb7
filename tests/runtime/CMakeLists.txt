add_subdirectory(cpu)
add_subdirectory(gpu)

subjit_test(launch
  SOURCES
    launch_op_test.cc
    launch_reuse_test.cc
    options_test.cc
    tensor_view_test.cc
    written_ranges_test.cc
  LIBRARIES subjit_runtime subjit_testing)
add_test(NAME launch_emulator COMMAND launch_test)
set_property(TEST launch_emulator PROPERTY ENVIRONMENT SUBJIT_DEVICE=hip)
subjit_use_emulator(launch_emulator 64)
