add_subdirectory(ir)
add_subdirectory(ops)
add_subdirectory(cpu)
add_subdirectory(gpu)

subjit_test(compiler
  SOURCES cpu_products_test.cc fusion_test.cc plans.cc program_test.cc
  LIBRARIES subjit_compiler subjit_testing)
