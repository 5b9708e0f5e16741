#!/usr/bin/env bash
# The only CFI of these functions is a .debug_frame inside .gnu_debugdata, beside
# their symbols. Android packs its compiled Java code and many libraries like this.
set -eu
# shellcheck source=../common.sh
. "$(dirname "$0")/../common.sh"
gcc_ -fno-asynchronous-unwind-tables "$src/main.c" -o bin
hazard "nothing in .eh_frame" lacks FDE fde middle
hazard "described in .debug_frame" has FDE fde middle .debug_frame
expect leaf middle outer main
mv bin twin
objcopy --only-keep-debug twin mini
objcopy -R '.debug_[a-eg-z]*' mini
hazard "CFI in the embedded file" has 'debug_frame +PROGBITS' readelf -SW mini
xz -0 -T1 -c mini > mini.xz
objcopy --strip-all --add-section .gnu_debugdata=mini.xz twin bin
rm mini mini.xz
hazard "none outside it" lacks debug_frame readelf -SW bin
crash SEGV
