#!/usr/bin/env bash
# lld compresses a debug section as one zstd frame per MiB. The unit that matters
# comes after the first MiB, so decoding a single frame is not enough.
set -eu
# shellcheck source=../common.sh
. "$(dirname "$0")/../common.sh"
gcc -g -fno-eliminate-unused-debug-types -c "$src/filler.c"
gcc -O1 -g "$inc" -c "$src/main.c"
printf 'filler.o\n%.0s' {1..48} >fillers
clang-22 -fuse-ld=lld -Wl,--compress-debug-sections=zstd @fillers main.o -o twin
cp twin bin
want 1 late_work
want 2 main
read -r off size < <(readelf -SW bin | sed 's/^.*\] //' | awk '$1 == ".debug_info" { print "0x" $4, "0x" $5 }')
frames=$(tail -c +$((off + 1)) bin | head -c $((size)) | grep -aoF $'\x28\xb5\x2f\xfd' | wc -l)
hazard "several zstd frames in .debug_info" test "$frames" -ge 2
