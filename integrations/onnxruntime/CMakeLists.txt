# The plugin needs only ONNX Runtime's headers, which its wheel lacks. ./dev fetches them to .cache.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h
  HINTS ${PROJECT_SOURCE_DIR}/.cache/onnxruntime/include
  PATH_SUFFIXES onnxruntime onnxruntime/core/session
  DOC "The folder with the headers of ONNX Runtime 1.24 or later")
if(NOT ONNXRUNTIME_INCLUDE_DIR)
  message(STATUS "Skipping the ONNX Runtime plugin: ONNXRUNTIME_INCLUDE_DIR is not set")
  return()
endif()

add_library(subjit_onnxruntime MODULE
  describe.cc
  factory.cc
  fused_node.cc
  gpu_memory.cc
  provider.cc)
target_include_directories(subjit_onnxruntime PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(subjit_onnxruntime SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_compile_definitions(subjit_onnxruntime PRIVATE ORT_API_MANUAL_INIT)
target_link_libraries(subjit_onnxruntime PRIVATE subjit::subjit)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(subjit_onnxruntime PRIVATE LINKER:--version-script=${exports})
set_target_properties(subjit_onnxruntime PROPERTIES INSTALL_RPATH $ORIGIN LINK_DEPENDS ${exports})

include(GNUInstallDirs)
install(TARGETS subjit_onnxruntime DESTINATION ${CMAKE_INSTALL_LIBDIR})
