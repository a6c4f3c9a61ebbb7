set(ROOT ${PROJECT_SOURCE_DIR})
include(${ROOT}/cmake/Fingerprint.cmake)
add_custom_command(OUTPUT fingerprint.cc
  COMMAND ${CMAKE_COMMAND} -DROOT=${ROOT} -DSALT=${LLVM_PACKAGE_VERSION} -DOUTPUT=fingerprint.cc
          -P ${ROOT}/cmake/Fingerprint.cmake
  DEPENDS ${fingerprinted} ${ROOT}/cmake/Fingerprint.cmake
  COMMENT "Fingerprinting the compiler"
  VERBATIM)

file(GLOB device_code CONFIGURE_DEPENDS */device/*.h */device/*.inc)
add_custom_command(OUTPUT device_headers.cc
  COMMAND ${CMAKE_COMMAND} -DROOT=${CMAKE_CURRENT_SOURCE_DIR} "-DSOURCES=${device_code}"
          -DOUTPUT=device_headers.cc -P ${ROOT}/cmake/Embed.cmake
  DEPENDS ${device_code} ${ROOT}/cmake/Embed.cmake
  COMMENT "Embedding device code"
  VERBATIM)

subjit_library(embedded embedded USES support GENERATED device_headers.cc fingerprint.cc)
subjit_library(target target USES support PRIVATE subjit_llvm)

# From a subgraph to a Function, and on to a Plan and a Program.
subjit_library(ir ir USES graph)
subjit_library(reference reference USES ir)
subjit_library(builder builder USES reference)
subjit_library(ops ops USES builder)
subjit_library(onnx_ops ops/onnx USES ops)
subjit_library(native_ops ops/native USES ops)
subjit_library(transforms transforms USES builder target)
subjit_library(vjp transforms/vjp USES transforms)
subjit_library(shard transforms/shard USES builder)
subjit_library(lower lower USES native_ops onnx_ops shard vjp)
subjit_library(kernel kernel USES ir)
subjit_library(fusion fusion USES builder kernel)
subjit_library(program program USES kernel)
subjit_library(backend backend USES embedded native_ops program target)

subjit_library(cpu_math cpu/math USES ir target PRIVATE subjit_llvm)
subjit_library(cpu_schedule cpu/schedule USES kernel target)
subjit_library(cpu_emit cpu/emit USES cpu_math cpu_schedule PRIVATE subjit_llvm)
subjit_library(cpu_passes cpu/passes USES cpu_schedule)
subjit_library(cpu cpu USES backend cpu_emit cpu_passes transforms)

subjit_library(custom custom USES embedded ir target)
subjit_library(gpu_schedule gpu/schedule USES kernel target)
subjit_library(gpu_passes gpu/passes USES gpu_schedule ops)
subjit_library(gpu_libraries gpu/libraries USES builder gpu_schedule)
subjit_library(gpu_emit gpu/emit USES embedded gpu_schedule)
subjit_library(gpu_rtc gpu/rtc USES target PRIVATE subjit_llvm ${CMAKE_DL_LIBS})
subjit_library(gpu gpu USES backend custom gpu_emit gpu_libraries gpu_passes gpu_rtc transforms)

subjit_library(compiler . USES cpu fusion gpu lower)
