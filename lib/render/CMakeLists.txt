folder_sources()
add_library(symd_render STATIC ${sources})
target_link_libraries(symd_render PUBLIC symd_unwind)
