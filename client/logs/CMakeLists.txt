folder_sources()
add_library(symd_logs STATIC ${sources})
target_link_libraries(symd_logs PUBLIC symd_command)
