#!/usr/bin/env bash
# Has symd symbolize its own code, through a daemon and a cache that are gone afterwards.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
PATH=$PWD/build/bin:$PATH
module=build/bin/symd

scratch=$(mktemp -d)
export SYMD_SOCKET=$scratch/socket SYMD_CACHE_DIR=$scratch/cache
trap 'symctl stop >/dev/null 2>&1 || true; rm -rf "$scratch"' EXIT

# step COMMENT COMMAND...
step() {
	printf '\n# %s\n$ %s\n' "$1" "${*:2}"
	"${@:2}"
}

step "From a name to its address and size. This starts the daemon." symctl find $module main

# Of the addresses in main, take the one that is inlined most deeply.
read -r start size _ < <(symctl find $module main)
inlined=$(seq $((start)) $((start + size - 1)) | xargs printf '%x\n' |
	symctl lookup --json $module |
	awk -F'"function"' 'NF > most { most = NF; split($1, words, "\""); best = words[4] }
		END { print best }')

step "From addresses to source lines, with the calls that were inlined there." \
	symctl lookup $module "$start" "$inlined" 0x7fffffff
step "The same for a script." symctl lookup --json $module "$inlined"
step "What the daemon now keeps for this build id." symctl info $module
