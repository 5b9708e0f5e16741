find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

foreach(package jansson libcurl libdebuginfod libdeflate libdw libelf libevent_core
                libisal liblzma libmicrohttpd libprotobuf-c libseccomp libsystemd libxxhash libzstd nettle)
  pkg_check_modules(${package} REQUIRED QUIET IMPORTED_TARGET ${package})
endforeach()

find_library(LIBCAPSTONE libcapstone.a REQUIRED)
find_library(LIBCXXABI libc++abi.a REQUIRED)
find_library(LIBIBERTY iberty REQUIRED)
find_library(LIBZYDIS Zydis REQUIRED)
find_program(PROTOC_C protoc-c REQUIRED)
