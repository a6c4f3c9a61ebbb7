find_package(GTest REQUIRED)

# subjit_test(NAME SOURCES ... LIBRARIES ...) builds bin/NAME_test and registers it with CTest.
function(subjit_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES} GTest::gmock_main)
  target_precompile_headers(${name}_test REUSE_FROM precompiled_for_tests)
  list(FILTER arg_SOURCES INCLUDE REGEX "\\.c$")
  set_source_files_properties(${arg_SOURCES} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test-cache")
endfunction()

# Test code spends its time in the library, and compiles three times faster unoptimized.
add_compile_options(-O0)

add_executable(precompiled_for_tests ${PROJECT_BINARY_DIR}/empty.cc)
target_link_libraries(precompiled_for_tests PRIVATE GTest::gmock_main)
target_precompile_headers(precompiled_for_tests PRIVATE
  ${PROJECT_SOURCE_DIR}/cmake/precompiled.h <gmock/gmock.h>)

add_subdirectory(emulator)
add_subdirectory(support)
add_subdirectory(graph)
add_subdirectory(compiler)
add_subdirectory(cache)
add_subdirectory(passes)
add_subdirectory(runtime)
add_subdirectory(api)
add_subdirectory(tools)
add_subdirectory(onnxruntime_plugin)
add_subdirectory(differential)
add_subdirectory(fuzz)
