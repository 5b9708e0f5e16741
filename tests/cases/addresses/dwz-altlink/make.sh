#!/usr/bin/env bash
# dwz -m moves DIEs and strings shared by two programs to a third file, named by
# a relative .gnu_debugaltlink. One name needs DW_FORM_GNU_strp_alt, the other
# DW_FORM_GNU_ref_alt. .symtab is removed, so it cannot hide a failure.
set -eu
# shellcheck source=../common.sh
. "$(dirname "$0")/../common.sh"
g++ -O1 -g "$inc" -c "$src/prog.cc"
gcc prog.o -o twin
dwarf_only
cp bin sibling
rm -f common.dwz
dwz -m common.dwz -M common.dwz bin sibling
rm sibling
want 1 shared_by_string
want 2 _ZN6Ledger4postEi
want 3 _ZN6Ledger4postEi
want 4 main
hazard "names absent from bin" lacks 'shared_by_string|Ledger4post' strings -a bin
hazard "strp_alt in use" has 'DW_AT_name +DW_FORM_GNU_strp_alt' readelf -wNa bin
hazard "ref_alt in use" has 'DW_AT_specification +DW_FORM_GNU_ref_alt' readelf -wNa bin
