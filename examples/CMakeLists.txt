# This folder also builds by itself, against an installed subjit.
if(NOT TARGET subjit::subjit)
  cmake_minimum_required(VERSION 3.25)
  project(subjit_examples LANGUAGES C CXX)
  set(CMAKE_CXX_STANDARD 20)
  find_package(subjit 0.1 REQUIRED)
endif()

add_executable(custom_kernel custom_kernel.cc)
add_executable(fine_tune fine_tune.cc)
add_executable(first_launch first_launch.cc)
add_executable(generate_text generate_text/generate.cc generate_text/tokenizer.cc)
add_executable(run_model run_model.c)
add_executable(tiny_framework
  tiny_framework/framework.cc
  tiny_framework/jit.cc
  tiny_framework/main.cc)
add_executable(update_cache update_cache.cc)

foreach(example custom_kernel fine_tune first_launch generate_text run_model tiny_framework
                update_cache)
  target_link_libraries(${example} PRIVATE subjit::subjit)
endforeach()
