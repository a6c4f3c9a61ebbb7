subjit_test(onnxruntime_abi SOURCES abi_test.cc)
target_include_directories(onnxruntime_abi_test PRIVATE ${PROJECT_SOURCE_DIR})

# Without the headers, the test is skipped. ./dev test fetches them to .cache.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h
  HINTS ${PROJECT_SOURCE_DIR}/.cache/onnxruntime/include
  PATH_SUFFIXES onnxruntime onnxruntime/core/session
  DOC "The folder with the headers of ONNX Runtime 1.23 or later, for a test")
if(ONNXRUNTIME_INCLUDE_DIR)
  target_include_directories(onnxruntime_abi_test SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
  target_compile_definitions(onnxruntime_abi_test PRIVATE SUBJIT_HAS_ONNXRUNTIME_HEADERS)
endif()
