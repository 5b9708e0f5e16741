folder_sources()
add_library(symd_formats STATIC ${sources})
target_include_directories(symd_formats PUBLIC .. ../include)
target_link_libraries(symd_formats PUBLIC symd_base PRIVATE PkgConfig::libzstd)
