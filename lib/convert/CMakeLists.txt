folder_sources(builders elf files unwind go dwarf/reader dwarf names)
include(${PROJECT_SOURCE_DIR}/cmake/demanglers.cmake)
add_demanglers(demanglers.o)
add_library(symd_convert STATIC ${sources} demanglers.o)
target_link_libraries(symd_convert
  PUBLIC symd_elf symd_index symd_unwind PkgConfig::libelf
  PRIVATE PkgConfig::libdw PkgConfig::libdeflate PkgConfig::libisal PkgConfig::liblzma
          PkgConfig::libzstd Threads::Threads)
