folder_sources()
add_library(symd_snapshot STATIC ${sources})
target_link_libraries(symd_snapshot PUBLIC symd_elf symd_unwind)
