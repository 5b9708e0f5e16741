# Adds to CPack's staged tree what Debian's policy asks of a package.
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
foreach(name changelog copyright)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/${name} ${share}/doc/symd/${name} @ONLY NO_SOURCE_PERMISSIONS)
endforeach()

foreach(package libc++abi-22-dev libcapstone-dev libgcc-s1 libiberty-dev libprotobuf-c-dev libxxhash-dev)
  configure_file(/usr/share/doc/${package}/copyright ${share}/doc/symd/licences/${package} COPYONLY)
endforeach()

file(GLOB pages ${share}/man/*/*)
execute_process(COMMAND gzip -9n ${share}/doc/symd/changelog ${pages} COMMAND_ERROR_IS_FATAL ANY)
