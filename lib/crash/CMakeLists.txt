folder_sources()
add_library(symd_report STATIC ${sources})
target_link_libraries(symd_report PUBLIC symd_render symd_snapshot)
