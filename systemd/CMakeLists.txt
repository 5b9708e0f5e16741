# A unit names its program by absolute path, and `cmake --install --prefix` decides that only when
# it runs. So NAME.in is filled in then, and installed as NAME.
function(install_units manager)
  set(destination lib/systemd/${manager})
  install(DIRECTORY ${manager}/ DESTINATION ${destination} PATTERN *.in EXCLUDE)

  file(GLOB templates CONFIGURE_DEPENDS ${manager}/*.in)
  foreach(template ${templates})
    cmake_path(GET template STEM LAST_ONLY unit)
    install(CODE "
      cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX NORMALIZE OUTPUT_VARIABLE prefix)
      string(REPLACE % %% bindir \"\${prefix}/${CMAKE_INSTALL_BINDIR}\")
      set(unit \"\${prefix}/${destination}/${unit}\")
      configure_file(\"${template}\" \"\$ENV{DESTDIR}\${unit}\" @ONLY NO_SOURCE_PERMISSIONS)
      list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${unit}\")")
  endforeach()
endfunction()

install_units(system)
install_units(user)
install(FILES symd.conf TYPE DOC)
install(DIRECTORY fleet TYPE DOC)
