folder_sources()
add_library(symd_index STATIC ${sources})
target_link_libraries(symd_index PUBLIC symd_model)
