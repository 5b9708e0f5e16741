#!/usr/bin/env bash
# ld.gold resolves a reference into a dropped section to its addend, so dead
# functions get small NON-zero addresses inside .text. "Skip low_pc == 0" and
# "skip what starts outside executable sections" both let them through.
set -eu
# shellcheck source=../common.sh
. "$(dirname "$0")/../common.sh"
gcc -O1 -g -fPIE "$inc" -c "$src/dead.c" "$src/live.c"
gcc -O1 -fPIE "$inc" -c "$src/plain.c"
gcc -pie -fuse-ld=gold -Wl,--gc-sections dead.o live.o plain.o -o twin
cp twin bin
want 1 live_work
want 2 live_work
want 3 main
want_name 4 plain_work
also_last_byte
text=0x$(objdump -h bin | awk '$2 == ".text" { print $4 }')
hazard "dead functions were dropped" lacks ' dead_' nm bin
while read -r a _; do hazard "dead DWARF starts in .text and covers $a" dead_cover "$a" "$text"; done <expect.tsv
