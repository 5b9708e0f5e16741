add_library(symd_channel STATIC channel.c)
target_link_libraries(symd_channel PUBLIC symd_proto symd_index)

add_library(symd_sandbox STATIC sandbox.c)
target_include_directories(symd_sandbox PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(symd_sandbox PUBLIC symd_base PRIVATE PkgConfig::libseccomp)

add_library(symd_inspect STATIC inspect.c)
target_include_directories(symd_inspect PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(symd_inspect PUBLIC symd_convert)

add_executable(symd-index index.c question.c)
target_link_libraries(symd-index PRIVATE symd_channel symd_inspect symd_sandbox)

file(GLOB sources CONFIGURE_DEPENDS fetch/*.c)
add_executable(symd-fetch ${sources} ../common/secret.c)
target_link_libraries(symd-fetch PRIVATE symd_channel PkgConfig::libcurl PkgConfig::libdebuginfod PkgConfig::nettle)

set_target_properties(symd-index symd-fetch PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SYMD_HELPER_DIR})
install(TARGETS symd-index symd-fetch DESTINATION ${SYMD_HELPER_DIR})
