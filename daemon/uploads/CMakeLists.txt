folder_sources()
add_library(symd_uploads STATIC ${sources})
target_link_libraries(symd_uploads PUBLIC symd_cache)
