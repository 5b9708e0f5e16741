folder_sources()
add_library(symd_unwind STATIC ${sources})
target_link_libraries(symd_unwind PUBLIC symd_index)
# For the constants in dwarf.h; libdw itself is not linked.
target_include_directories(symd_unwind SYSTEM PUBLIC ${libdw_INCLUDE_DIRS})
