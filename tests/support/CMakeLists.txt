subjit_test(support
  SOURCES shared_library_test.cc
  LIBRARIES subjit_support)
