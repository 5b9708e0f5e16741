#!/usr/bin/env bash
# ld.bfd --gc-sections leaves the DWARF of dropped functions at address 0. In a
# PIE, a dropped function larger than the first page lies on top of live code.
set -eu
# shellcheck source=../common.sh
. "$(dirname "$0")/../common.sh"
f=(-O1 -fPIE -ffunction-sections "$inc")
gcc "${f[@]}" -g -DNAME=dead_before -c "$src/dead.c" -o before.o
gcc "${f[@]}" -g -DNAME=dead_after -c "$src/dead.c" -o after.o
gcc "${f[@]}" -g -c "$src/live.c"
gcc "${f[@]}" -c "$src/plain.c"
gcc -pie -fuse-ld=bfd -Wl,--gc-sections before.o live.o plain.o after.o -o twin
cp twin bin
want 1 live_work
want 2 live_work
want 3 main
want_name 4 plain_work
also_last_byte
hazard "dead functions were dropped" lacks ' dead_' nm bin
while read -r a _; do hazard "dead DWARF covers $a" dead_cover "$a" 0; done <expect.tsv
