folder_sources(disk)
add_library(symd_cache STATIC ${sources})
target_link_libraries(symd_cache PUBLIC symd_common symd_channel)
