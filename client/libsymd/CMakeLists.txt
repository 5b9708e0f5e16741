set(internal_libraries symd_snapshot symd_elf symd_unwind symd_index symd_proto symd_model symd_base)

folder_sources(transport modules queries jit kernel process)
add_library(symd_client OBJECT ${sources})
target_include_directories(symd_client PUBLIC .. ../include PRIVATE ${libcurl_INCLUDE_DIRS})
target_compile_definitions(symd_client PRIVATE SYMD_INSTALLED_BINDIR="${CMAKE_INSTALL_FULL_BINDIR}")
target_link_libraries(symd_client PUBLIC ${internal_libraries})

set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/libsymd.map)
add_library(symd_shared SHARED)
target_link_libraries(symd_shared PRIVATE symd_client)
target_link_options(symd_shared PRIVATE LINKER:--version-script=${version_script})
set_target_properties(symd_shared PROPERTIES
  VERSION 1.${PROJECT_VERSION_MINOR}.${PROJECT_VERSION_PATCH} SOVERSION 1 LINK_DEPENDS ${version_script})

# libsymd.a is one object, with all that it needs inside and no global name but those of symd.h.
list(TRANSFORM internal_libraries REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
if(PROTOBUF_C MATCHES "\\.a$")
  list(APPEND archives ${PROTOBUF_C})
endif()
add_custom_command(
  OUTPUT libsymd.o
  COMMAND ${CMAKE_LINKER} -r -o merged.o $<TARGET_OBJECTS:symd_client> --start-group ${archives} --end-group
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=symd_[a-z]* merged.o libsymd.o
  DEPENDS $<TARGET_OBJECTS:symd_client> symd_client ${internal_libraries}
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(symd_static STATIC ${CMAKE_CURRENT_BINARY_DIR}/libsymd.o)
if(NOT PROTOBUF_C MATCHES "\\.a$")
  target_link_libraries(symd_static INTERFACE ${PROTOBUF_C})
endif()

foreach(library symd_shared symd_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME symd LINKER_LANGUAGE C)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/../include>)
  install(TARGETS ${library} EXPORT symd INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endforeach()
