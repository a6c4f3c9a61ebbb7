# A package for find_package(subjit) and pkg-config. Every path in it is relative, so it can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The command finds the library in the build tree and in the package by the same search path.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(search_path "$ORIGIN/../lib" "$ORIGIN/${bin_to_lib}")
list(REMOVE_DUPLICATES search_path)
set_target_properties(subjit_cli PROPERTIES INSTALL_RPATH "${search_path}" BUILD_WITH_INSTALL_RPATH ON)

install(TARGETS subjit_cli)
install(TARGETS subjit EXPORT subjit INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/subjit TYPE INCLUDE)
install(FILES ${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/subjit/detail)
install(FILES LICENSE TYPE DOC)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/subjit)
install(EXPORT subjit NAMESPACE subjit:: FILE subjitConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(subjitConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/subjitConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/subjit.pc.in subjit.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/subjit.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
