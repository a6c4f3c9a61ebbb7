subjit_test(ops
  SOURCES lower_test.cc mutation_test.cc op_table_test.cc
  LIBRARIES subjit_compiler subjit_testing)
target_compile_definitions(ops_test PRIVATE
  SUBJIT_OPERATORS_PAGE="${PROJECT_SOURCE_DIR}/docs/operators.md")
