# The plugin needs only ONNX Runtime's headers, and gets its functions from the host.
add_library(subjit_onnxruntime MODULE
  describe.cc
  factory.cc
  fused_node.cc
  gpu_memory.cc
  provider.cc)
target_include_directories(subjit_onnxruntime PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(subjit_onnxruntime SYSTEM PRIVATE
  ${PROJECT_SOURCE_DIR}/third_party/onnxruntime)
target_compile_definitions(subjit_onnxruntime PRIVATE ORT_API_MANUAL_INIT)
target_link_libraries(subjit_onnxruntime PRIVATE subjit::subjit)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(subjit_onnxruntime PRIVATE LINKER:--version-script=${exports})
set_target_properties(subjit_onnxruntime PROPERTIES INSTALL_RPATH $ORIGIN LINK_DEPENDS ${exports})

include(GNUInstallDirs)
install(TARGETS subjit_onnxruntime DESTINATION ${CMAKE_INSTALL_LIBDIR})
