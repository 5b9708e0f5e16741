# Each targets/NAME.c is a libFuzzer target, built as fuzz/NAME. The fuzz preset links it with
# libFuzzer; any other links it with replay.c, which runs it on the files that it is given.

# A tiny real module, for the targets that need one around their input.
add_custom_command(
  OUTPUT module.so
  COMMAND ${CMAKE_C_COMPILER} -O2 -g -shared -fPIC -nostdlib
          -Wl,--build-id=0x6d6f6475,-z,noseparate-code,-z,max-page-size=4096
          ${CMAKE_CURRENT_SOURCE_DIR}/../fixtures/fuzz/module.c -o module.so
  DEPENDS ../fixtures/fuzz/module.c)

add_library(fuzz_support STATIC fuzz.c probe.c run_command.c world.c module.so)
target_include_directories(fuzz_support PUBLIC .)
target_compile_definitions(fuzz_support PUBLIC
  FUZZ_MODULE="${CMAKE_CURRENT_BINARY_DIR}/module.so"
  FUZZ_ROOT="${CMAKE_CURRENT_BINARY_DIR}"
  FUZZ_HELPER_DIR="${PROJECT_BINARY_DIR}/${SYMD_HELPER_DIR}")
target_link_libraries(fuzz_support PUBLIC symd_convert symd_daemon symd_cli)
if(SYMD_SANITIZE MATCHES fuzzer)
  target_link_options(fuzz_support INTERFACE -fsanitize=fuzzer)
else()
  target_sources(fuzz_support PRIVATE replay.c)
endif()

add_custom_target(fuzzers DEPENDS symd symctl)
file(GLOB targets CONFIGURE_DEPENDS targets/*.c)
foreach(source ${targets})
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
  set_target_properties(fuzz_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  add_dependencies(fuzzers fuzz_${name})
endforeach()

target_sources(fuzz_credentials PRIVATE ${PROJECT_SOURCE_DIR}/daemon/helpers/fetch/credentials.c)

# These use libsymd's internal names.
target_link_libraries(fuzz_kallsyms PRIVATE symd_client)
target_link_libraries(fuzz_mmap_record PRIVATE symd_client)
target_link_libraries(fuzz_perf_config PRIVATE symd_client)
target_link_libraries(fuzz_side_files PRIVATE symd_client)

target_link_libraries(fuzz_upload PRIVATE symd_inspect)

# These fail each allocation in turn: of the converter and the lookups, and of libsymd.
foreach(program starve starve_client)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE fuzz_support)
  foreach(function malloc calloc reallocarray aligned_alloc strdup strndup mmap64 pthread_create)
    target_link_options(${program} PRIVATE LINKER:--wrap=${function})
  endforeach()
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  if(SYMD_SANITIZE MATCHES fuzzer)
    set_target_properties(${program} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endforeach()
