# What is installed besides the programs and libraries, and the Debian package of it all.

install(CODE "
  set(source_dir \"${PROJECT_SOURCE_DIR}\")
  cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE doc_dir)
  cmake_path(APPEND doc_dir \"${CMAKE_INSTALL_DOCDIR}\")
  include(\"${CMAKE_CURRENT_SOURCE_DIR}/install_docs.cmake\")")
install(FILES ../completions/symctl.bash RENAME symctl
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
file(GLOB pages CONFIGURE_DEPENDS ../man/*.[1-8])
foreach(page ${pages})
  string(REGEX MATCH ".$" section ${page})
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endforeach()

# Both descriptions find the prefix from where they lie, so an installed tree can be moved.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/symd)
set_target_properties(symd_shared PROPERTIES EXPORT_NAME symd)
set_target_properties(symd_static PROPERTIES EXPORT_NAME static)
write_basic_package_version_file(symd-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT symd NAMESPACE symd:: FILE symd-config.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/symd-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH prefix_from_pc_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" prefix_from_pc_dir ${prefix_from_pc_dir})
if(NOT PROTOBUF_C MATCHES "\\.a$")
  set(private_packages libprotobuf-c)
endif()
configure_file(symd.pc.in symd.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/symd.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(CPACK_GENERATOR DEB)
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
# No maintainer is chosen. The field must hold an address, so this one is reserved and reaches nobody.
set(CPACK_PACKAGE_CONTACT "The symd developers <symd@example.org>" CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION "symd turns addresses into source frames, and raw stacks into call chains, for
every profiler and crash reporter on a host. This package has the daemon, symctl,
and libsymd with its header.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA deb/control/*)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/deb/finish.cmake)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
include(CPack)
