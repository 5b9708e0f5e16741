#!/usr/bin/env bash
# .gnu_debugdata holds an xz-compressed ELF listing only the functions that
# .dynsym lacks, so the two tables have to be merged, not chosen between.
set -eu
# shellcheck source=../common.sh
. "$(dirname "$0")/../common.sh"
gcc -O1 -g -fPIC -fno-toplevel-reorder -shared "$inc" "$src/lib.c" -o twin
objcopy --only-keep-debug twin mini
objcopy -S --keep-symbol=local_parse --keep-symbol=local_flush mini
strip --strip-all twin -o bin
xz -0 -T1 -c mini > mini.xz
objcopy --add-section .gnu_debugdata=mini.xz bin
want_name 1 local_parse
want_name 2 public_read
want_name 3 local_flush
want_name 4 public_write
hazard "locals only in the embedded file" lacks local_ strings -a bin
hazard "exports only in .dynsym" lacks public_ nm mini
rm mini mini.xz
