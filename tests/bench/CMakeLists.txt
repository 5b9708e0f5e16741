# Each drivers/NAME.c is a program, bench/NAME in the build tree, that prints its figures as JSON.
add_library(bench_support STATIC driver.c samples.c)
target_include_directories(bench_support PUBLIC .)
target_link_libraries(bench_support PUBLIC symd_shared symd_proto PkgConfig::libdw Threads::Threads
                      ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS drivers/*.c)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(bench_${name} ${source})
  target_link_libraries(bench_${name} PRIVATE bench_support)
  set_target_properties(bench_${name} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endforeach()
