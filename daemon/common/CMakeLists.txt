folder_sources()
add_library(symd_common STATIC ${sources})
target_include_directories(symd_common PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(symd_common PUBLIC symd_base PkgConfig::libevent_core Threads::Threads)
