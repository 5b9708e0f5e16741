# shellcheck shell=bash
# Messages and building. The script that sources this has set $root to the top of the tree.
: "${root:?}"

# Debian's python3-* packages belong to this interpreter, which may not be first on PATH.
export python=/usr/bin/python3

say() {
	echo "dev: $*" >&2
}

die() {
	say "$@"
	exit 1
}

# quietly COMMAND...: shows the command's output only if it fails, and on standard error.
quietly() {
	local output
	output=$("$@" 2>&1 </dev/null) || {
		echo "$output" >&2
		return 1
	}
}

build_dir() {
	if [[ $1 == optimized ]]; then
		echo "$root/build"
	else
		echo "$root/build-$1"
	fi
}

# build PRESET [SETTING]: configures a new tree, or one whose cache lacks SETTING, and builds it.
# A new tree has no tests unless SETTING says so, since they need more packages.
build() (
	local preset=$1 setting=${2:-} dir
	dir=$(build_dir "$preset")
	cd "$root" || exit
	# Both ends of `./dev run ... | ./dev run ...` get here at once.
	exec 9<"$root/dev" && flock 9

	if [[ ! -f $dir/build.ninja ]] || ! grep -qF "$setting" "$dir/CMakeCache.txt"; then
		cmake --preset "$preset" -D "${setting:-BUILD_TESTING:BOOL=OFF}" || exit
	fi
	cmake --build --preset "$preset"
)

build_with_tests() {
	build "$1" BUILD_TESTING:BOOL=ON
}
