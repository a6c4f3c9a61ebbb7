# The plugin needs nothing of ONNX Runtime's to build: abi.h declares what it uses.
add_library(subjit_onnxruntime MODULE
  api.cc
  describe.cc
  factory.cc
  fused_node.cc
  gpu_memory.cc
  provider.cc)
target_include_directories(subjit_onnxruntime PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(subjit_onnxruntime PRIVATE subjit::subjit)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(subjit_onnxruntime PRIVATE LINKER:--version-script=${exports})
set_target_properties(subjit_onnxruntime PROPERTIES INSTALL_RPATH $ORIGIN LINK_DEPENDS ${exports})

include(GNUInstallDirs)
install(TARGETS subjit_onnxruntime DESTINATION ${CMAKE_INSTALL_LIBDIR})
