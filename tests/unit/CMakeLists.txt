pkg_check_modules(cmocka REQUIRED QUIET IMPORTED_TARGET cmocka)

# Each test_NAME.c is a cmocka program. The other C files are shared by all of them.
folder_sources()
set(support ${sources})
list(FILTER sources INCLUDE REGEX "/test_[^/]*$")
list(FILTER support EXCLUDE REGEX "/test_[^/]*$")

add_library(unit_support STATIC ${support})
target_link_libraries(unit_support PUBLIC symd_cache symd_convert symd_sandbox PkgConfig::cmocka PkgConfig::libdw)

foreach(source ${sources})
  cmake_path(GET source STEM program)
  string(REGEX REPLACE "^test_" "" name ${program})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE unit_support)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME unit/${name} COMMAND ${program})
endforeach()

# A lookup has a second copy of its code, which runs only where AVX2 is lacking.
add_test(NAME unit/symbolize_without_avx2 COMMAND test_symbolize)
set_tests_properties(unit/symbolize_without_avx2 PROPERTIES ENVIRONMENT GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX2)
