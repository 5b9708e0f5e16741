#!/usr/bin/env bash
# usage: lint.sh [--fix] [CHECK...]
# Runs every check that is named, or all of them, and fails if any did.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
. "$root/scripts/common.sh"
cd "$root"

ruff_version=0.9.9
ruff_prefix=${XDG_CACHE_HOME:-$HOME/.cache}/symd-tools/ruff-$ruff_version

# each PATHSPEC... -- COMMAND...: runs COMMAND on the matching files, committed or not.
each() {
	local pathspecs=() file
	while [[ $1 != -- ]]; do
		pathspecs+=("$1")
		shift
	done
	git ls-files --cached --others --exclude-standard -- "${pathspecs[@]}" |
		while read -r file; do
			[[ ! -f $file ]] || echo "$file"
		done | xargs --no-run-if-empty --delimiter='\n' "${@:2}"
}

check_format() {
	local mode=(--dry-run --Werror)
	! $fix || mode=(-i)
	each '*.c' '*.h' '*.cc' -- clang-format-14 "${mode[@]}"
}

# The tests compile their input programs themselves, so the build tree has no flags for those.
# Nor has it for the BPF program, which clang compiles for another machine.
check_tidy() {
	local tidy=(-P "$(nproc)" -I{} clang-tidy-14 --quiet {}) status=0
	quietly build_with_tests optimized || return
	{
		each '*.c' ':!tests/cases' ':!tests/fixtures' ':!*.bpf.c' -- "${tidy[@]}" -p build || status=1
		each '*.bpf.c' -- "${tidy[@]}" -- --target=bpf -ffreestanding -Iclient/include \
			-idirafter "/usr/include/$(gcc -print-multiarch)" || status=1
		each 'tests/cases/*.c' 'tests/fixtures/*.c' -- "${tidy[@]}" -- \
			-D_GNU_SOURCE -Iclient/include -Itests/cases/addresses -Itests/cases/stacks || status=1
		return $status
	} 2>&1 | sed -E '/^[0-9]+ warnings? generated/d'
}

check_includes() {
	PYTHONPATH=tests "$python" -m tools.layers
}

check_shell() {
	each '*.sh' dev .ci/run -- shellcheck --external-sources --source-path=.:SCRIPTDIR
}

# Debian 12 has no ruff, so it comes from conda-forge.
check_ruff() {
	local ruff=$ruff_prefix/bin/ruff
	if [[ ! -x $ruff ]] && command -v micromamba >/dev/null; then
		say "installing ruff $ruff_version in $ruff_prefix"
		quietly micromamba create -y -p "$ruff_prefix" -c conda-forge "ruff=$ruff_version" || return
	fi
	if [[ ! -x $ruff ]] && ! ruff=$(command -v ruff); then
		say "ruff is skipped: neither it nor micromamba is on PATH"
		[[ -z ${CI:-} ]]
		return
	fi

	if $fix; then
		"$ruff" format --quiet && "$ruff" check --quiet --fix
	else
		"$ruff" format --quiet --diff && "$ruff" check --quiet
	fi
}

check_mypy() {
	each '*.py' ':!tests/integration' -- "$python" -m mypy --no-error-summary
}

# The inputs of tests are programs each on its own, so vet takes them one by one. The binding is
# checked against the header alone, with no library to link.
check_go() {
	local unformatted
	! $fix || each '*.go' -- gofmt -w
	unformatted=$(each '*.go' -- gofmt -d)
	[[ -z $unformatted ]] || echo "$unformatted"
	each '*.go' ':!client' ':!tests/bindings' -- -n1 go vet &&
		(cd tests/bindings/go && PKG_CONFIG=true CGO_CFLAGS=-I$root/client/include \
			CGO_LDFLAGS=-Wl,--unresolved-symbols=ignore-all go vet . symd/...) &&
		[[ -z $unformatted ]]
}

# clippy CRATE_FOLDER [CARGO_ARGS...]
clippy() {
	(cd "$1" && cargo clippy --quiet --offline --target-dir "$root/build/clippy" "${@:2}" -- -D warnings)
}

check_rust() {
	local mode=(--check)
	! $fix || mode=()
	each '*.rs' -- rustfmt --edition 2021 "${mode[@]}" &&
		each 'tests/fixtures/*.rs' -- -n1 clippy-driver --edition 2021 --emit=metadata \
			--out-dir build/clippy -D warnings &&
		clippy client/rust --lib --examples && clippy tests/bindings/rust && clippy tests/bench/gimli
}

fix=false
if [[ ${1:-} == --fix ]]; then
	fix=true
	shift
fi
(($#)) || set -- format includes shell ruff mypy go rust tidy

failed=()
for check; do
	declare -F "check_$check" >/dev/null || die "there is no check named $check"
	say "lint: $check"
	"check_$check" || failed+=("$check")
done
((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
