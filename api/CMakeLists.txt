find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

add_library(subjit SHARED
  boundary.cc
  cache.cc
  call.cc
  custom_op.cc
  dlpack.cc
  explain.cc
  gradients.cc
  graph_build.cc
  graph_handle.cc
  graph_read.cc
  launch.cc
  options.cc
  profile.cc
  ranks.cc
  session.cc
  state.cc
  tensor.cc
  tune.cc)
add_library(subjit::subjit ALIAS subjit)

target_include_directories(subjit PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(subjit SYSTEM PUBLIC $<BUILD_INTERFACE:${DLPACK_INCLUDE_DIR}>)
target_compile_definitions(subjit PRIVATE SUBJIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(subjit PRIVATE subjit_runtime)

# Only the C API is visible, so LLVM and protobuf cannot meet a host's own copies. The library is
# never unloaded, since its threads and the tensors that it hands out outlive every handle.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(subjit PRIVATE
  LINKER:--version-script=${exports} LINKER:--exclude-libs,ALL LINKER:--gc-sections
  LINKER:--as-needed LINKER:-z,nodelete)
set_target_properties(subjit PROPERTIES SOVERSION 1 LINK_DEPENDS ${exports})
# The map does the hiding. GCC would hide a function that is defined in a namespace, whatever the
# header declares.
set_target_properties(subjit PROPERTIES CXX_VISIBILITY_PRESET default)
