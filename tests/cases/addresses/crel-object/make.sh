#!/usr/bin/env bash
# An object file whose DWARF is relocated by compact .crel sections. It has the same
# code and lines as its twin with .rela sections.
set -eu
# shellcheck source=../common.sh
. "$(dirname "$0")/../common.sh"
clang-22 -O1 -g "$inc" -c "$src/unit.c" -o twin
clang-22 -O1 -g "$inc" -Wa,--crel,--allow-experimental-crel -c "$src/unit.c" -o bin
hazard "compact relocations" has 'crel\.debug_line' llvm-readelf-22 -SW bin
want 1 first
want 2 second
