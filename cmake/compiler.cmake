option(SYMD_WERROR "Treat warnings as errors" OFF)
set(SYMD_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
# Assertions guard our own invariants, off the hot paths, and stay on in every build.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${SYMD_WERROR})

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 SYMD_VERSION="${PROJECT_VERSION}")
add_compile_options(
  -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wformat=2 -Wundef -Wvla
  -Wstrict-prototypes -Wmissing-prototypes -Wimplicit-fallthrough -Wwrite-strings
  -ffunction-sections -fdata-sections -fstack-protector-strong)
# Some distributions ask for LTO. It gains nothing here, and objcopy could not hide libsymd.a's names.
add_compile_options(-fno-lto)
add_link_options(LINKER:--as-needed,--gc-sections,-z,relro,-z,now)

if(SYMD_SANITIZE)
  add_compile_definitions(SYMD_SANITIZED)
  add_compile_options(-fsanitize=${SYMD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SYMD_SANITIZE})
endif()

# Sets `sources` to the C files of the current folder, and of any subfolders that are named: a
# folder is a target.
macro(folder_sources)
  set(patterns . ${ARGN})
  list(TRANSFORM patterns APPEND /*.c)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
endmacro()
