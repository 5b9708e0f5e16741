#!/usr/bin/env bash
# lld --icf=all gives two functions one body. Either is a fair answer, but not
# one's name with the other's line: alternatives are in the same order in every
# column, so a strict checker can insist on one position throughout.
set -eu
# shellcheck source=../common.sh
. "$(dirname "$0")/../common.sh"
clang-22 -O1 -g -gdwarf-aranges -ffunction-sections "$inc" -fuse-ld=lld -Wl,--icf=all "$src/apples.c" "$src/pears.c" -o twin
cp twin bin
a=$(addr 1 count_apples)
{ read -r f1 l1; read -r f2 l2; } < <(where 1)
row "$a" 'count_apples|count_pears' "$f1|$f2" "$l1|$l2"
a=$(addr 2 weigh_small)
{ read -r f1 l1; read -r f2 l2; } < <(where 2)
row "$a" 'weigh_small|weigh_large' "$f1|$f2" "$l1|$l2"
want 3 main
hazard "folded across units" test "$(sym count_apples)" = "$(sym count_pears)"
hazard "folded within a unit" test "$(sym weigh_small)" = "$(sym weigh_large)"
