folder_sources()
add_library(symd_crash STATIC ${sources})
target_link_libraries(symd_crash PUBLIC symd_command symd_report PRIVATE symd_elf PkgConfig::libisal PkgConfig::libzstd)
