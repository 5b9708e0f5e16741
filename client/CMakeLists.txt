add_subdirectory(libsymd)

# The commands know libsymd only as any other user does: its internal names are not theirs to link.
add_library(symd_command INTERFACE)
target_include_directories(symd_command INTERFACE .)
target_link_libraries(symd_command INTERFACE symd_static symd_render)

foreach(folder perf autofdo logs crash publish cli)
  add_subdirectory(${folder})
endforeach()

# include/symd/ has a link to each header of lib/ that symd.h includes. Users get the files.
install(FILES include/symd.h TYPE INCLUDE)
file(GLOB links CONFIGURE_DEPENDS include/symd/*.h)
foreach(link ${links})
  file(REAL_PATH ${link} header)
  cmake_path(GET link FILENAME name)
  install(FILES ${header} RENAME ${name} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/symd)
endforeach()
