cmake_minimum_required(VERSION 3.25)
project(symd VERSION 0.1.0 DESCRIPTION "Symbolization and unwinding daemon" LANGUAGES C)

include(GNUInstallDirs)
include(CTest)
include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)

# The build tree has the installed layout, so programs find their helpers in both.
set(SYMD_HELPER_DIR libexec/symd)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_subdirectory(lib/base)
add_subdirectory(lib/index)
add_subdirectory(lib/unwind)
add_subdirectory(lib/convert)
add_subdirectory(proto)
add_subdirectory(daemon)
add_subdirectory(client)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
