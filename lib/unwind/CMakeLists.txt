folder_sources()
add_library(symd_unwind STATIC ${sources})
target_link_libraries(symd_unwind PUBLIC symd_index)
