add_subdirectory(cpu)
if(TARGET subjit_compiler)
add_subdirectory(gpu)
endif()

subjit_library(runtime
  SOURCES
    bindings.cc
    compiled_executable.cc
    constants.cc
    devices.cc
    launch_op.cc
    layout.cc
    loaded_program.cc
    options.cc
    reference_executable.cc
    signer.cc
    submission.cc
    tensor_view.cc
    weight.cc
  PUBLIC subjit_cache $<TARGET_NAME_IF_EXISTS:subjit_compiler> subjit_cpu_runtime
  PRIVATE $<TARGET_NAME_IF_EXISTS:subjit_gpu_runtime>)
