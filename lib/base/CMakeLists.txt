folder_sources()
add_library(symd_base STATIC ${sources})
target_include_directories(symd_base PUBLIC ${PROJECT_SOURCE_DIR}/lib)
# xxHash is compiled into hash.c, so that a client has one library less to load.
target_include_directories(symd_base SYSTEM PRIVATE ${libxxhash_INCLUDE_DIRS})
