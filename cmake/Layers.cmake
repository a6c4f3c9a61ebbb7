file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cc CONTENT "")
add_library(subjit_precompiled OBJECT ${PROJECT_BINARY_DIR}/empty.cc)
target_precompile_headers(subjit_precompiled PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h)
# For the layers that can see the IR, whose templates are a quarter of their build's time.
add_library(subjit_precompiled_ir OBJECT ${PROJECT_BINARY_DIR}/empty.cc)
target_include_directories(subjit_precompiled_ir PRIVATE ${PROJECT_SOURCE_DIR})
target_precompile_headers(subjit_precompiled_ir PRIVATE
  ${PROJECT_SOURCE_DIR}/cmake/precompiled.h ${PROJECT_SOURCE_DIR}/compiler/ir/function.h)

# subjit_library(NAME FOLDER [USES ...] [GENERATED ...] [PUBLIC ...] [PRIVATE ...]) defines the static
# library subjit_NAME from the sources in FOLDER, less those in its subfolders.
#
# USES names other such libraries, which must already be defined, so dependencies point one way.
# The folder may include headers of those, and of what they use. `./dev lint` checks that against
# layers.txt, which has a line for each folder: itself, and then those that it may include.
file(WRITE ${PROJECT_BINARY_DIR}/layers.txt "")
function(subjit_library name folder)
  cmake_parse_arguments(arg "" "" "USES;GENERATED;PUBLIC;PRIVATE" ${ARGN})
  cmake_path(ABSOLUTE_PATH folder NORMALIZE)
  file(RELATIVE_PATH visible ${PROJECT_SOURCE_DIR} ${folder})
  string(REGEX REPLACE "/$" "" visible ${visible})
  list(TRANSFORM arg_USES PREPEND subjit_)
  foreach(used IN LISTS arg_USES)
    if(NOT TARGET ${used})
      message(FATAL_ERROR "subjit_${name} may not use ${used}, which is a later layer")
    endif()
    get_target_property(folders ${used} SUBJIT_VISIBLE)
    list(APPEND visible ${folders})
  endforeach()
  list(REMOVE_DUPLICATES visible)
  list(JOIN visible " " line)
  file(APPEND ${PROJECT_BINARY_DIR}/layers.txt "${line}\n")

  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_library(subjit_${name} STATIC ${sources} ${arg_GENERATED})
  set_target_properties(subjit_${name} PROPERTIES SUBJIT_VISIBLE "${visible}")
  target_include_directories(subjit_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(subjit_${name} PUBLIC ${arg_USES} ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  if(compiler/ir IN_LIST visible)
    target_precompile_headers(subjit_${name} REUSE_FROM subjit_precompiled_ir)
  else()
    target_precompile_headers(subjit_${name} REUSE_FROM subjit_precompiled)
  endif()
endfunction()
