add_library(symd_channel STATIC channel.c)
target_link_libraries(symd_channel PUBLIC symd_proto symd_index)

add_executable(symd-index index.c sandbox.c)
target_link_libraries(symd-index PRIVATE symd_channel symd_convert PkgConfig::libseccomp)
set_target_properties(symd-index PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SYMD_HELPER_DIR})
