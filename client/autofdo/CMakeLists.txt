folder_sources(formats)
add_library(symd_autofdo STATIC ${sources})
target_link_libraries(symd_autofdo PUBLIC symd_perf)
