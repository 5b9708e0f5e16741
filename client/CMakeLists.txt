add_subdirectory(libsymd)
add_subdirectory(cli)

# include/symd/ has a link to each header of lib/ that symd.h includes. Users get the files.
install(FILES include/symd.h TYPE INCLUDE)
file(GLOB links CONFIGURE_DEPENDS include/symd/*.h)
foreach(link ${links})
  file(REAL_PATH ${link} header)
  cmake_path(GET link FILENAME name)
  install(FILES ${header} RENAME ${name} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/symd)
endforeach()
