folder_sources(builders elf files unwind code arm go breakpad dwarf/reader dwarf names)
include(${PROJECT_SOURCE_DIR}/cmake/demanglers.cmake)
add_demanglers(demanglers.o)
add_library(symd_convert STATIC ${sources} demanglers.o)
target_link_libraries(symd_convert
  PUBLIC symd_elf symd_index symd_unwind PkgConfig::libelf
  PRIVATE PkgConfig::libdw PkgConfig::libdeflate PkgConfig::libisal PkgConfig::liblzma
          PkgConfig::libzstd Threads::Threads)

# The tables of Capstone's shared library need 77,000 relocations at each start of symd-index. So it
# is linked statically, and its other architectures are kept out by defining what would pull them in.
target_link_libraries(symd_convert PRIVATE ${LIBZYDIS} ${LIBCAPSTONE})
foreach(arch ARM EVM M680X M68K Mips PPC Sparc SystemZ TMS320C64x X86 XCore)
  target_link_options(symd_convert INTERFACE
    LINKER:--defsym=${arch}_global_init=0,--defsym=${arch}_option=0)
endforeach()
