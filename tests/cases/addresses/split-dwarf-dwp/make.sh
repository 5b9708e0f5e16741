#!/usr/bin/env bash
# DWARF 5 split units packed into bin.dwp, the .dwo files gone. Clang describes
# functions by DW_FORM_rnglistx, which needs the unit's slice of the package and
# the skeleton's base address. .symtab is removed, so it cannot hide a failure.
set -eu
# shellcheck source=../common.sh
. "$(dirname "$0")/../common.sh"
clang-22 -O1 -gdwarf-5 -gsplit-dwarf -gno-pubnames -gdwarf-aranges "$inc" -c "$src/one.c" "$src/two.c"
clang-22 -fuse-ld=lld one.o two.o -o twin
llvm-dwp-22 one.dwo two.dwo -o bin.dwp
rm one.dwo two.dwo
dwarf_only
want 1 one_later
want 2 two_first
want 3 two_later
want 4 two_later
hazard "names absent from bin" lacks two_later strings -a bin
hazard "a function uses rnglistx" has 'DW_AT_ranges \[DW_FORM_rnglistx\]' llvm-dwarfdump-22 -v --name=two_later bin.dwp
