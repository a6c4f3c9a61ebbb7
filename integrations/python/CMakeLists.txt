# The package is laid out in python/subjit of the build folder, where it can be imported. This folder
# also builds by itself, against an installed subjit, and then needs only NumPy and nanobind.
if(NOT TARGET subjit::subjit)
  cmake_minimum_required(VERSION 3.25)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
  project(subjit_python LANGUAGES CXX)
  set(CMAKE_CXX_STANDARD 20)
  find_package(subjit 0.1 REQUIRED)
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind 3 CONFIG REQUIRED HINTS ${Python_SITELIB})

set(package ${PROJECT_BINARY_DIR}/python/subjit)

# A wheel keeps to the stable ABI, so that one file serves every Python. nanobind can do that for 3.11
# only in its split mode, where its own run time comes from the package nanobind-backend.
if(SKBUILD_SABI_VERSION)
  set(split_mode BACKEND_MODULE nanobind_backend)
endif()

nanobind_add_module(subjit_python NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN subjit ${split_mode}
  src/communicator.cc
  src/custom_ops.cc
  src/embedding.cc
  src/inputs.cc
  src/launch.cc
  src/module.cc
  src/numpy_arrays.cc
  src/outputs.cc
  src/profile.cc
  src/queued_run.cc
  src/run.cc
  src/session.cc)
target_link_libraries(subjit_python PRIVATE subjit::subjit Python::NumPy)
set_target_properties(subjit_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/lib")

# As in a wheel, the package has the library's folder as lib and the command's as bin.
file(GLOB sources CONFIGURE_DEPENDS subjit/*.py subjit/*.pyi subjit/py.typed subjit/torch)
add_custom_target(subjit_python_layout
  COMMAND ln -sf ${sources} ${package}
  COMMAND ln -sfn $<TARGET_FILE_DIR:subjit::subjit> ${package}/lib
  COMMAND ln -sfn $<TARGET_FILE_DIR:subjit::subjit>/../bin ${package}/bin
  VERBATIM)
file(MAKE_DIRECTORY ${package})
# What installing a wheel would tell PyTorch.
file(WRITE ${package}-0.dist-info/METADATA "Name: subjit\nVersion: 0\n")
file(WRITE ${package}-0.dist-info/entry_points.txt
  "[torch_dynamo_backends]\nsubjit = subjit.torch:backend\n")
add_dependencies(subjit_python subjit_python_layout)
# The Python in which the built command's `compare` runs the engines.
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/bin/subjit-python CONTENT "#!/bin/sh
PYTHONPATH=\"$(dirname \"$0\")/../python\" exec \"${Python_EXECUTABLE}\" \"$@\"
" FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

if(SKBUILD)
  include(Wheel.cmake)
endif()
