cmake_minimum_required(VERSION 3.25)
project(subjit VERSION 0.1.0 DESCRIPTION "A JIT subgraph launcher for tensor graphs" LANGUAGES C CXX)

option(SUBJIT_BUILD_TESTS "Build the tests and the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(SUBJIT_BUILD_PYTHON "Build the Python package, which needs nanobind" OFF)

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)

# Each layer may link only the layers listed before it.
add_subdirectory(support)
add_subdirectory(graph)
add_subdirectory(compiler)
add_subdirectory(cache)
add_subdirectory(passes)
add_subdirectory(runtime)
add_subdirectory(api)
add_subdirectory(tools)
add_subdirectory(integrations/onnxruntime)
if(NOT SKBUILD)
  add_subdirectory(examples)
endif()
if(SUBJIT_BUILD_PYTHON)
  add_subdirectory(integrations/python)
endif()

include(cmake/Install.cmake)

if(SUBJIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
