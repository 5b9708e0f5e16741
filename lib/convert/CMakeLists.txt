folder_sources(builders elf files unwind go dwarf names)
add_library(symd_convert STATIC ${sources})
target_link_libraries(symd_convert
  PUBLIC symd_elf symd_index symd_unwind PkgConfig::libelf
  PRIVATE PkgConfig::libdw PkgConfig::libdeflate PkgConfig::liblzma PkgConfig::libzstd
          ${LIBIBERTY} Threads::Threads)
