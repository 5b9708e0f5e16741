set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
link_libraries(symd_shared)

add_executable(crash_reporter crash_reporter.c)

# The profilers name the registers of x86-64.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()
add_library(folded OBJECT folded.c)
add_executable(perf_profiler perf_profiler.c)
target_link_libraries(perf_profiler PRIVATE folded)

pkg_check_modules(libbpf REQUIRED QUIET IMPORTED_TARGET libbpf)
find_program(BPF_CLANG NAMES clang-22 clang REQUIRED)
set(bpf_program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/bpf_profiler.bpf.o)
add_custom_command(
  OUTPUT ${bpf_program}
  COMMAND ${BPF_CLANG} --target=bpf -O2 -g -Wall -Werror -ffreestanding
          -I${PROJECT_SOURCE_DIR}/client/include -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
          -c ${CMAKE_CURRENT_SOURCE_DIR}/bpf_profiler.bpf.c -o ${bpf_program}
  DEPENDS bpf_profiler.bpf.c bpf_profiler.h ../lib/model/compact.h)
add_custom_target(bpf_program DEPENDS ${bpf_program})

add_executable(bpf_profiler bpf_profiler.c)
target_compile_definitions(bpf_profiler PRIVATE BPF_PROGRAM="${bpf_program}")
target_link_libraries(bpf_profiler PRIVATE folded PkgConfig::libbpf)
add_dependencies(bpf_profiler bpf_program)
