folder_sources()
add_library(symd_publish STATIC ${sources})
target_link_libraries(symd_publish PUBLIC symd_command PRIVATE symd_elf)
