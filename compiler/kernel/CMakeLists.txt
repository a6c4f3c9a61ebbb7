subjit_library(kernel
  SOURCES analysis.cc builder.cc kernel.cc parameters.cc simplify.cc
  PUBLIC subjit_ir)
