folder_sources()
add_library(symd_cli STATIC ${sources})
target_link_libraries(symd_cli PUBLIC symd_perf symd_autofdo symd_logs symd_crash symd_publish symd_pprof symd_elf)

add_executable(symctl main/symctl.c)
target_link_libraries(symctl PRIVATE symd_cli)
install(TARGETS symctl)

# These have the names of the tools that they stand in for, so they stay off PATH unless asked.
foreach(program addr2line llvm-symbolizer)
  add_executable(${program} main/${program}.c)
  target_link_libraries(${program} PRIVATE symd_cli)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SYMD_HELPER_DIR})
  install(TARGETS ${program} DESTINATION ${SYMD_HELPER_DIR})
endforeach()
