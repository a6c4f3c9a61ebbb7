subjit_test(passes
  SOURCES partition_test.cc
  LIBRARIES subjit_cache subjit_passes subjit_testing)
