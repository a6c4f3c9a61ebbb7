find_package(GTest REQUIRED)

# subjit_test(NAME SOURCES ... LIBRARIES ...) builds bin/NAME_test and registers it with CTest.
function(subjit_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES} GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test-cache")
endfunction()

# Test code spends its time in the library, and compiles three times faster unoptimized.
add_compile_options(-O0)

add_subdirectory(emulator)
add_subdirectory(support)
add_subdirectory(graph)
add_subdirectory(compiler)
add_subdirectory(cache)
add_subdirectory(passes)
add_subdirectory(runtime)
add_subdirectory(api)
add_subdirectory(tools)
add_subdirectory(differential)
add_subdirectory(fuzz)
