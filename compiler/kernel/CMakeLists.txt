subjit_library(kernel SOURCES analysis.cc kernel.cc PUBLIC subjit_ir)
