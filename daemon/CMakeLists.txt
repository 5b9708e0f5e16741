add_subdirectory(common)
add_subdirectory(helpers)
add_subdirectory(cache)
add_subdirectory(uploads)

# All that runs on the event loop. It is a library so that a fuzzer can drive it too.
file(GLOB sources CONFIGURE_DEPENDS *.c http/*.c http/documents/*.c modules/*.c requests/*.c
     requests/handlers/*.c socket/*.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(symd_daemon STATIC ${sources})
target_link_libraries(symd_daemon PUBLIC symd_uploads symd_gzip symd_pprof symd_report
                      PkgConfig::jansson PkgConfig::libmicrohttpd
                      PkgConfig::libevent_core PkgConfig::libsystemd)

add_executable(symd main.c)
target_link_libraries(symd PRIVATE symd_daemon)
target_compile_definitions(symd PRIVATE SYMD_HELPER_DIR="${SYMD_HELPER_DIR}")
add_dependencies(symd symd-index symd-fetch)
install(TARGETS symd)
