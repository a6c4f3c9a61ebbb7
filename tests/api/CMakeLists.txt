subjit_test(api
  SOURCES c_api_test.cc
          custom_op_test.cc
          from_c.c
          gradients_test.cc
          graph_test.cc
          in_place_test.cc
          launch_test.cc
          model_test.cc
          scratch_test.cc
          session_test.cc
  LIBRARIES subjit::subjit Threads::Threads)
set_target_properties(api_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
set_source_files_properties(model_test.cc PROPERTIES
  COMPILE_DEFINITIONS SUBJIT_TESTS="${PROJECT_SOURCE_DIR}/tests")
target_include_directories(api_test PRIVATE ${PROJECT_SOURCE_DIR})

add_test(NAME exports COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports_test.sh
  $<TARGET_FILE:subjit> ${PROJECT_SOURCE_DIR}/include/subjit/subjit.h)

add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh
  ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})

add_test(NAME tiny_framework COMMAND tiny_framework)
set_tests_properties(tiny_framework PROPERTIES
  PASS_REGULAR_EXPRESSION "after: launch running_median launch\n.*batch 64: the results agree")

add_test(NAME update_cache COMMAND update_cache)
set_tests_properties(update_cache PROPERTIES PASS_REGULAR_EXPRESSION "^7 7 0 7 \n$")

set_tests_properties(install tiny_framework update_cache PROPERTIES ENVIRONMENT
  "XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test-cache;CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER}")
