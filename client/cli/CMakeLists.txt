# The programs know libsymd only as any other user does: its internal names are not theirs to link.
folder_sources(autofdo ../perf ../autofdo ../autofdo/formats ../logs ../crash)
add_library(symd_cli STATIC ${sources})
target_include_directories(symd_cli PUBLIC ..)
target_link_libraries(symd_cli PUBLIC symd_pprof symd_static symd_render
                      PRIVATE PkgConfig::libdeflate PkgConfig::libzstd)

# The flame graph's script, as the items of an array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ../perf/flame_graph.js)
file(READ ../perf/flame_graph.js script HEX)
string(REGEX REPLACE ".." "0x\\0," script ${script})
file(CONFIGURE OUTPUT flame_graph.js.inc CONTENT "${script}\n")
target_include_directories(symd_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(symctl main/symctl.c)
target_link_libraries(symctl PRIVATE symd_cli)
install(TARGETS symctl)

# These have the names of the tools that they stand in for, so they stay off PATH unless asked.
foreach(program addr2line llvm-symbolizer)
  add_executable(${program} main/${program}.c)
  target_link_libraries(${program} PRIVATE symd_cli)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SYMD_HELPER_DIR})
  install(TARGETS ${program} DESTINATION ${SYMD_HELPER_DIR})
endforeach()
