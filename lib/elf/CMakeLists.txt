folder_sources()
add_library(symd_elf STATIC ${sources})
target_link_libraries(symd_elf PUBLIC symd_model)
