folder_sources(autofdo)
add_library(symd_formats STATIC ${sources})
target_include_directories(symd_formats PUBLIC .. ../include)
target_link_libraries(symd_formats PUBLIC symd_base PRIVATE PkgConfig::libdeflate PkgConfig::libzstd)

# The flame graph's script, as the items of an array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS flame_graph.js)
file(READ flame_graph.js script HEX)
string(REGEX REPLACE ".." "0x\\0," script ${script})
file(CONFIGURE OUTPUT flame_graph.js.inc CONTENT "${script}\n")
target_include_directories(symd_formats PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
