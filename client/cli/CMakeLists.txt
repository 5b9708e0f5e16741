# The programs know libsymd only as any other user does: its internal names are not theirs to link.
folder_sources()
add_library(symd_cli STATIC ${sources})
target_link_libraries(symd_cli PUBLIC symd_formats symd_static symd_render)

add_executable(symctl main/symctl.c)
target_link_libraries(symctl PRIVATE symd_cli)
install(TARGETS symctl)
