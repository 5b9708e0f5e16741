folder_sources()
add_library(symd_model STATIC ${sources})
target_link_libraries(symd_model PUBLIC symd_base)
