# The demanglers of libiberty and libc++abi, as one object that shows only their entry points.
# They allocate and abort through lib/convert/names/guard.h, which can then stop them anywhere.
function(add_demanglers output)
  set(entries ada_demangle cplus_demangle_v3_callback dlang_demangle rust_demangle_callback
              __cxa_demangle)
  list(TRANSFORM entries PREPEND -Wl,--undefined= OUTPUT_VARIABLE wanted)
  list(TRANSFORM entries PREPEND --keep-global-symbol= OUTPUT_VARIABLE shown)
  set(redirected malloc realloc free abort)
  list(TRANSFORM redirected REPLACE ".+" "--redefine-sym=\\0=guard_\\0")

  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -Wl,--force-group-allocation ${wanted}
            ${LIBIBERTY} ${LIBCXXABI} -lgcc_eh -o ${output}
    COMMAND ${CMAKE_OBJCOPY} ${shown} ${redirected} ${output}
    DEPENDS ${LIBIBERTY} ${LIBCXXABI}
    VERBATIM)
endfunction()
