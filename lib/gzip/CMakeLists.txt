folder_sources()
add_library(symd_gzip STATIC ${sources})
target_link_libraries(symd_gzip PUBLIC symd_base PRIVATE PkgConfig::libdeflate)
