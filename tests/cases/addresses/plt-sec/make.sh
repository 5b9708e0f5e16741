#!/usr/bin/env bash
# With IBT the stubs that calls go through are in .plt.sec and .plt.got. They
# have no symbols, and the nearest one before them is the sizeless _init.
# Truth: the GOT slot each stub jumps through, and the relocation on that slot.
set -eu
# shellcheck source=../common.sh
. "$(dirname "$0")/../common.sh"
gcc -O1 -g -fPIE -pie -fcf-protection=full -fuse-ld=bfd -Wl,-z,ibtplt "$inc" "$src/calls.c" -o twin
cp twin bin
for fn in getpid getppid getuid; do
  slot=$(readelf -rW bin | awk -v f="$fn@" '/JUMP_SLOT|GLOB_DAT/ && index($5, f) == 1 { sub(/^0+/, "", $1); print $1 }')
  at=$(objdump -d -j .plt.sec -j .plt.got bin | awk -v s="# $slot " '/jmp/ && index($0, s) { sub(":", "", $1); print $1 }')
  row "0x${at:?no stub for $fn}" "$fn@plt" '??' '??'
done
want 1 main
hazard ".plt.sec exists" has '\.plt\.sec' readelf -SW bin
hazard "getuid goes through .plt.got" has 'GLOB_DAT.* getuid@' readelf -rW bin
