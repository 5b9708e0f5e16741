set(generated ${CMAKE_CURRENT_BINARY_DIR}/symd.pb-c.c ${CMAKE_CURRENT_BINARY_DIR}/symd.pb-c.h)
add_custom_command(
  OUTPUT ${generated}
  COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --c_out=. symd.proto
  DEPENDS symd.proto)
set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -w)

# The archive spares every client the loading of a shared library; its symbols stay private.
find_library(PROTOBUF_C NAMES libprotobuf-c.a protobuf-c HINTS ${libprotobuf-c_LIBRARY_DIRS} REQUIRED)

folder_sources()
add_library(symd_proto STATIC ${sources} ${generated})
target_include_directories(symd_proto PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(symd_proto SYSTEM PUBLIC ${PROJECT_BINARY_DIR} ${libprotobuf-c_INCLUDE_DIRS})
target_link_libraries(symd_proto PUBLIC symd_index ${PROTOBUF_C})
target_link_options(symd_proto INTERFACE LINKER:--exclude-libs,libprotobuf-c.a)
install(FILES symd.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/symd)
