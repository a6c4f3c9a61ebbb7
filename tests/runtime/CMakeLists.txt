add_subdirectory(cpu)
add_subdirectory(gpu)

subjit_test(launch
  SOURCES
    launch_op_test.cc
    launch_recovery_test.cc
    launch_reuse_test.cc
    options_test.cc
    overlap_test.cc
    tensor_view_test.cc
    written_ranges_test.cc
  LIBRARIES subjit_runtime subjit_testing)
add_test(NAME launch_emulator COMMAND launch_test)
set_property(TEST launch_emulator PROPERTY ENVIRONMENT SUBJIT_DEVICE=hip)
subjit_use_emulator(launch_emulator 64)

subjit_test(loop
  SOURCES gpu/host.cc loop_queue_test.cc loop_test.cc
  LIBRARIES subjit_runtime subjit_testing)
add_test(NAME loop_cuda COMMAND loop_test)
set_property(TEST loop_cuda PROPERTY ENVIRONMENT SUBJIT_DEVICE=cuda)
subjit_use_emulator(loop_cuda cuda)
add_test(NAME loop_hip_graphs COMMAND loop_test)
set_property(TEST loop_hip_graphs PROPERTY ENVIRONMENT SUBJIT_DEVICE=hip SUBJIT_HIP_GRAPHS=1)
subjit_use_emulator(loop_hip_graphs 64)

subjit_test(tuning SOURCES tuning_test.cc LIBRARIES subjit_runtime subjit_testing)
add_test(NAME tuning_cuda COMMAND tuning_test --gtest_filter=*.WinnersAreStoredAndRight)
set_property(TEST tuning_cuda PROPERTY ENVIRONMENT SUBJIT_DEVICE=cuda)
subjit_use_emulator(tuning_cuda cuda)

subjit_test(session
  SOURCES
    growing_state_test.cc
    host_ops_test.cc
    in_place_test.cc
    random_updates_test.cc
    session_state_test.cc
    session_test.cc
  LIBRARIES subjit_runtime subjit_testing)
target_compile_definitions(session_test PRIVATE SUBJIT_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
add_test(NAME session_emulator COMMAND session_test)
set_property(TEST session_emulator PROPERTY ENVIRONMENT SUBJIT_DEVICE=hip)
subjit_use_emulator(session_emulator 32)
