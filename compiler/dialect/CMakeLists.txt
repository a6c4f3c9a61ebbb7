subjit_library(dialect
  SOURCES custom_prelude.cc custom_source.cc hipify.cc mappings.cc tokens.cc
  PUBLIC subjit_kernel)
