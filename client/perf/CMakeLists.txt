folder_sources(reader output)
add_library(symd_perf STATIC ${sources})
target_link_libraries(symd_perf PUBLIC symd_command PRIVATE symd_elf symd_pprof PkgConfig::libzstd)

# The flame graph's script, as the items of an array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS output/flame_graph.js)
file(READ output/flame_graph.js script HEX)
string(REGEX REPLACE ".." "0x\\0," script ${script})
file(CONFIGURE OUTPUT flame_graph.js.inc CONTENT "${script}\n")
target_include_directories(symd_perf PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
