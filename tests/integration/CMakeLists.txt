# Debian's python3-* packages belong to its own interpreter, which may not be first on PATH.
find_program(SYMD_PYTHON python3 HINTS /usr/bin REQUIRED)

# Each test_NAME.py is a test of its own, so that CTest runs them side by side.
file(GLOB files CONFIGURE_DEPENDS test_*.py)
if(SYMD_SANITIZE) # A sanitized library links only with its runtime, and nobody installs one.
  list(FILTER files EXCLUDE REGEX "/test_(install|bindings)\\.py$")
endif()
foreach(file ${files})
  cmake_path(GET file STEM stem)
  string(REGEX REPLACE "^test_" "integration/" name ${stem})
  add_test(NAME ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
           COMMAND ${SYMD_PYTHON} -m pytest --quiet ${file})
  set(environment SYMD_BUILD_DIR=${PROJECT_BINARY_DIR} PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT "${environment}")
endforeach()

# Those that put several threads of a program to work. CI runs only these under ThreadSanitizer.
set(threaded breakpad budgets cache faults fetch first_answer http inflating lines memos protocol publish service side_files start trust unwind_wire uploads)
list(TRANSFORM threaded PREPEND integration/)
set_tests_properties(${threaded} PROPERTIES LABELS threads)

# The longest start first, or a first run would end with one of them alone.
set(long first_answer fleet go_stacks http right_file uploads waits)
list(TRANSFORM long PREPEND integration/)
set_tests_properties(${long} PROPERTIES COST 100)

# Each NAME.c is a user of libsymd that a test runs, as tests/NAME in the build tree.
folder_sources()
foreach(source ${sources})
  cmake_path(GET source STEM program)
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE symd_shared Threads::Threads)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()
