#!/usr/bin/env bash
# A stripped library keeps only its exports. Code of a hidden function must be
# unknown, not credited to the export before it, whether that has a size or not.
set -eu
# shellcheck source=../common.sh
. "$(dirname "$0")/../common.sh"
gcc -O1 -fPIC -fno-toplevel-reorder -shared "$inc" "$src/lib.c" -o twin
strip --strip-all twin -o bin
want_name 1 api_open
want_name 2 private_after_sized '??'
row "$(sym api_stub)" api_stub '*' '??'
want_name 3 private_after_sizeless '??'
want_name 4 api_close
hazard "no .symtab" lacks '\.symtab' readelf -SW bin
hazard "sizeless export" has ' 0 FUNC .* api_stub$' readelf -W --dyn-syms bin
hazard "layout" has 'api_open private_after_sized api_stub private_after_sizeless api_close' xargs < <(nm -nj twin)
