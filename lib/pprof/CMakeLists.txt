folder_sources()
add_library(symd_pprof STATIC ${sources})
target_link_libraries(symd_pprof PUBLIC symd_model PRIVATE symd_gzip symd_render PkgConfig::libdeflate)
