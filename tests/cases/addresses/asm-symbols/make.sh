#!/usr/bin/env bash
# Hand-written assembly without DWARF: no .size, no .type, a plain label inside
# a sized function, and one sized function nested in another.
set -eu
# shellcheck source=../common.sh
. "$(dirname "$0")/../common.sh"
gcc "$inc" "$src/main.c" "$src/hand.S" -o twin
cp twin bin
name() { local a; a=$(addr "$1" "$2"); row "$a" "${3:-$2}" '*' '??'; }
name 1 sized_before
name 2 no_size
name 3 no_type
name 4 outer_entry
name 5 inner_entry 'inner_entry|outer_entry'
name 6 outer_entry
name 7 with_label
hazard "sizeless function" has ' 0 FUNC .* no_size$' readelf -sW bin
hazard "untyped function" has ' 0 NOTYPE .* no_type$' readelf -sW bin
hazard "label before marker 7" test $(($(sym again) <= $(addr 7 with_label))) = 1
hazard "nested symbol before marker 6" test $(($(sym outer_entry) < $(sym inner_entry) && $(sym inner_entry) < $(addr 6 outer_entry))) = 1
