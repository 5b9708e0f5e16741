#!/usr/bin/env bash
# A helper in assembly has only a local label, so no symbol covers it. The line table
# does: it has no name, but a file and a line.
set -eu
# shellcheck source=../common.sh
. "$(dirname "$0")/../common.sh"
gcc -g "$inc" "$src/hand.S" -o twin
cp twin bin
want 1 main
helper=0x$(objdump -d twin | awk 'index($0, "0x5ac00002(") { sub(":", "", $1); print $1 }')
hazard "after the end of main" test $((helper)) -ge $(($(sym main) + 0x$(nm -S twin | awk '$4 == "main" { print $2 }')))
read -r file line < <(where 2)
row "$helper" '??' "$file" "$line"
