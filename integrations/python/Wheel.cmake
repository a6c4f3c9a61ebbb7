# The component `wheel`: the package's native parts, and the shared libraries that they need.

install(TARGETS subjit_python DESTINATION . COMPONENT wheel)
install(TARGETS subjit_cli DESTINATION bin COMPONENT wheel)
install(TARGETS subjit RUNTIME_DEPENDENCY_SET bundled
  LIBRARY DESTINATION lib COMPONENT wheel NAMELINK_SKIP)
install(TARGETS subjit_onnxruntime DESTINATION lib COMPONENT wheel)

# The C and C++ run-time libraries must be the system's, since its GPU drivers use them too.
option(SUBJIT_BUNDLE_LIBRARIES "Off for a wheel that auditwheel will bundle them into" ON)
if(SUBJIT_BUNDLE_LIBRARIES)
  install(RUNTIME_DEPENDENCY_SET bundled DESTINATION lib COMPONENT wheel
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|gcc_s|m|pthread|rt|stdc\\+\\+)\\.so")
endif()

# Unlike a RUNPATH, an RPATH also serves the libraries that this one loads, which have neither.
set_target_properties(subjit PROPERTIES INSTALL_RPATH $ORIGIN)
target_link_options(subjit PRIVATE LINKER:--disable-new-dtags)
target_link_options(subjit_cli PRIVATE LINKER:--disable-new-dtags)

# The licences of the code that is bundled or compiled in, as Debian's packages state them.
foreach(dependency libabsl-dev libcli11-dev libdlpack-dev libonnx-dev libprotobuf-dev libzstd-dev
    llvm-19-dev nlohmann-json3-dev zlib1g-dev)
  install(FILES /usr/share/doc/${dependency}/copyright
    DESTINATION licenses/${dependency} COMPONENT wheel OPTIONAL)
endforeach()
file(GLOB nanobind_licence ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
install(FILES ${nanobind_licence} DESTINATION licenses/nanobind COMPONENT wheel)
# nanobind's hash map has its licence only at the top of its headers.
install(FILES ${nanobind_DIR}/../ext/robin_map/include/tsl/robin_growth_policy.h
  DESTINATION licenses/robin-map COMPONENT wheel)
